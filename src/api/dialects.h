// The APIs that clients speak. Each reads a request into an order, and writes the reply's deltas back in its own words.
// None touches a socket or the engine.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "api/content.h"
#include "api/fields.h"
#include "api/http_error.h"
#include "api/lazy_json.h"
#include "service/served_model.h"

namespace samovar {

// How a stream's events are told apart.
enum class Framing {
  server_sent_events,  // with their names, and OpenAI's closing [DONE]
  json_lines,          // each event's JSON alone, on one line
};

// It gets the same calls whether or not the client streams, so both ways give the same reply.
class ReplyWriter {
 public:
  ReplyWriter(const Fields& body, std::string model_name);
  ReplyWriter(const Fields& body, const ServedModel& model) : ReplyWriter(body, model.defaults().name) {}
  virtual ~ReplyWriter() = default;

  bool streams() const { return streams_; }
  std::optional<std::chrono::seconds> wanted_ping_interval() const { return ping_interval_; }

  // Goes on with a stream that an early writer of the same dialect began while the model was loading.
  virtual void take_over(ReplyWriter& /*early*/) {}

  virtual void begin(const Reply& /*reply*/) {}
  virtual void add(const Delta& delta, const Reply& reply) = 0;  // the reply includes the delta
  virtual void heartbeat(const Reply& /*reply*/) { events_ += ": ping\n\n"; }

  // Sends the last events. Returns the response of a request that does not stream.
  virtual Json end(const Reply& reply) = 0;

  // Gives the text of that response. The reply must be as it was.
  void write(const Json& response, const TextSink& sink) { lazy_.write(response, sink); }

  // Ends a stream that has begun.
  virtual void fail(const HttpError& error, const Reply& reply);

  // Whether clients look for this refusal in a stream, and not in the response's status.
  virtual bool streams_refusal(const HttpError& /*error*/) const { return false; }

  void set_framing(Framing framing) { framing_ = framing; }

  // The events since the last call.
  std::string take_events() { return std::exchange(events_, {}); }

  // From now on, events that grow long go to `sink` as they are written.
  void spill_into(TextSink sink) { spill_ = std::move(sink); }

 protected:
  void send(const Json& data) { write_event("", data); }
  void send_named(const Json& data);  // with its type as the event's name
  void send_done();

  // llama-server's prompt_progress, if the client has asked for it and the delta has news.
  std::optional<Json> progress_in(const Delta& delta, const Reply& reply) const;

  // llama-server's timings so far, if the client has asked for them with each token.
  void add_timings(Json& event, const Reply& reply) const;

  const std::string model_name_;
  const int64_t created_;
  LazyJson lazy_;

 private:
  void write_event(std::string_view name, const Json& data);

  const bool streams_;
  const bool reports_progress_;
  const bool reports_timings_;
  std::optional<std::chrono::seconds> ping_interval_;
  const Clock::time_point start_ = Clock::now();
  Framing framing_ = Framing::server_sent_events;
  std::string events_;
  TextSink spill_;
};

struct ParsedRequest {
  GenerationRequest request;
  std::unique_ptr<ReplyWriter> writer;
  NewMedia new_media;
  Notices notices;
};

// The longest silence in a stream that a client or a flag can ask for, which stands for no heartbeat at all.
constexpr std::chrono::seconds kLongestPingInterval{1'000'000};

// Writers that need no model, for the heartbeats of a request that waits for one.
using WriterMaker = std::unique_ptr<ReplyWriter> (*)(const Fields& body, const std::string& model_name);
std::unique_ptr<ReplyWriter> make_comment_writer(const Fields& body, const std::string& model_name);
std::unique_ptr<ReplyWriter> make_message_writer(const Fields& body, const std::string& model_name);
std::unique_ptr<ReplyWriter> make_early_responses_writer(const Fields& body, const std::string& model_name);

// These throw for a request that is malformed.
using RequestParser = ParsedRequest (*)(const Fields& body, const ServedModel& model);
ParsedRequest parse_chat_completion(const Fields& body, const ServedModel& model);
ParsedRequest parse_completion(const Fields& body, const ServedModel& model);
ParsedRequest parse_response(const Fields& body, const ServedModel& model);
ParsedRequest parse_message(const Fields& body, const ServedModel& model);
ParsedRequest parse_llama_completion(const Fields& body, const ServedModel& model);
ParsedRequest parse_infill(const Fields& body, const ServedModel& model);

// Runs one of those parsers, and adds to the notices what the request holds that will not reach the model.
ParsedRequest parse_request(RequestParser parse, const Fields& body, const ServedModel& model);

// An error's body. OpenAI's serves llama-server's clients too.
Json openai_error(const HttpError& error);
Json anthropic_error(const HttpError& error);

}  // namespace samovar
