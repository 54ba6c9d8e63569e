// A dialect is one of the JSON APIs that clients use: OpenAI's, Anthropic's or llama-server's. Each has a parser, which
// turns a JSON body into a GenerationRequest, and a ReplyWriter, which turns the reply's deltas into that API's events
// or response. Neither touches a socket or the engine, so the server and the C library share them.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "api/content.h"
#include "api/fields.h"
#include "api/http_error.h"
#include "api/lazy_json.h"
#include "api/picture_parts.h"
#include "service/served_model.h"

namespace samovar {

// How the events of a stream are delimited.
enum class Framing {
  server_sent_events,  // SSE, with event names and OpenAI's closing [DONE]
  json_lines,          // one line of JSON for each event
};

// Writes one reply in one dialect. Events collect in a buffer until take_events(). A writer gets the same deltas
// whether or not the client streams, so both ways give the same reply.
class ReplyWriter {
 public:
  ReplyWriter(const Fields& body, std::string model_name);
  ReplyWriter(const Fields& body, const ServedModel& model) : ReplyWriter(body, model.defaults().name) {}
  virtual ~ReplyWriter() = default;

  bool streams() const { return streams_; }
  std::optional<std::chrono::seconds> wanted_ping_interval() const { return ping_interval_; }

  // Continues a stream that an early writer of the same dialect (see WriterMaker) began while the request waited.
  virtual void take_over(ReplyWriter& /*early*/) {}

  virtual void begin(const Reply& /*reply*/) {}
  virtual void add(const Delta& delta, const Reply& reply) = 0;  // `reply` already includes the delta
  virtual void heartbeat(const Reply& /*reply*/) { events_ += ": ping\n\n"; }

  // Sends the last events. Returns the response of a request that does not stream.
  virtual Json end(const Reply& reply) = 0;

  // Serializes the response from end(). That response refers to the reply, which must not have changed since.
  void write(const Json& response, const TextSink& sink) { lazy_.write(response, sink); }

  // Writes the error as the last event of a stream that has begun.
  virtual void fail(const HttpError& error, const Reply& reply);

  // Whether clients expect this error as an event of the stream, and not as the response's HTTP status.
  virtual bool streams_refusal(const HttpError& /*error*/) const { return false; }

  void set_framing(Framing framing) { framing_ = framing; }

  // Returns the events written since the last call.
  std::string take_events() { return std::exchange(events_, {}); }

  // Bounds the buffer: once it is large, it is flushed to `sink`, even in the middle of an event.
  void spill_into(TextSink sink) { spill_ = std::move(sink); }

 protected:
  void send(const Json& data) { write_event("", data); }
  void send_named(const Json& data);  // uses data["type"] as the SSE event name
  void send_done();

  // Returns llama-server's `prompt_progress`, if the client asked for it and the delta reports prefill progress.
  std::optional<Json> progress_in(const Delta& delta, const Reply& reply) const;

  // Adds llama-server's `timings` so far to the event, if the client asked for `timings_per_token`.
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

// What a parser makes of a JSON body: the request to run, the writer of its reply, and what to tell the client.
struct ParsedRequest {
  GenerationRequest request;
  std::unique_ptr<ReplyWriter> writer;
  NewMedia new_media;
  Notices notices;
};

// The longest heartbeat interval that a client or a flag can ask for. In effect it turns heartbeats off.
constexpr std::chrono::seconds kLongestPingInterval{1'000'000};

// Factories of early writers. An early writer needs no loaded model, and sends the heartbeats of a request that is
// still waiting for its model or for memory.
using WriterMaker = std::unique_ptr<ReplyWriter> (*)(const Fields& body, const std::string& model_name);
std::unique_ptr<ReplyWriter> make_comment_writer(const Fields& body, const std::string& model_name);
std::unique_ptr<ReplyWriter> make_message_writer(const Fields& body, const std::string& model_name);
std::unique_ptr<ReplyWriter> make_early_responses_writer(const Fields& body, const std::string& model_name);

// The parsers, one for each route. They throw if the request is malformed.
using RequestParser = ParsedRequest (*)(const Fields& body, const ServedModel& model);
ParsedRequest parse_chat_completion(const Fields& body, const ServedModel& model);
ParsedRequest parse_completion(const Fields& body, const ServedModel& model);
ParsedRequest parse_response(const Fields& body, const ServedModel& model);
ParsedRequest parse_message(const Fields& body, const ServedModel& model);
ParsedRequest parse_llama_completion(const Fields& body, const ServedModel& model);
ParsedRequest parse_infill(const Fields& body, const ServedModel& model);

// Runs a parser, and collects notices of everything in the body that will not reach the model. Without `read_url`,
// pictures must be in the body itself.
ParsedRequest parse_request(RequestParser parse, const Fields& body, const ServedModel& model, UrlReader read_url = {});

// The JSON body of an error. llama-server's clients get OpenAI's shape.
Json openai_error(const HttpError& error);
Json anthropic_error(const HttpError& error);

}  // namespace samovar
