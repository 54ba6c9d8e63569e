#include "api/dialects.h"

#include <ctime>

#include "api/lost_bytes.h"
#include "api/reply_json.h"

namespace samovar {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 501:
      return "not_supported_error";
    default:
      return status < 500 ? "invalid_request_error" : status == 503 ? "unavailable_error" : "server_error";
  }
}

constexpr size_t kMaxUnsentEvents = 32 * kKiB;

// The early writer of the dialects whose heartbeat is an SSE comment. It writes nothing else but errors.
class CommentWriter : public ReplyWriter {
 public:
  using ReplyWriter::ReplyWriter;
  void add(const Delta& /*delta*/, const Reply& /*reply*/) override {}
  Json end(const Reply& /*reply*/) override { return {}; }
};

}  // namespace

std::unique_ptr<ReplyWriter> make_comment_writer(const Fields& body, const std::string& model_name) {
  return std::make_unique<CommentWriter>(body, model_name);
}

ReplyWriter::ReplyWriter(const Fields& body, std::string model_name)
    : model_name_(std::move(model_name)),
      created_(std::time(nullptr)),
      streams_(body.flag("stream").value_or(false)),
      reports_progress_(body.flag("return_progress").value_or(false)),
      reports_timings_(body.flag("timings_per_token").value_or(false)) {
  if (const auto seconds = body.integer("sse_ping_interval", -1))
    ping_interval_ =
        *seconds > 0 ? std::min(std::chrono::seconds(*seconds), kLongestPingInterval) : kLongestPingInterval;
}

void ReplyWriter::add_timings(Json& event, const Reply& reply) const {
  if (!reports_timings_) return;
  Json& timings = event["timings"] = timings_of(reply);
  size_t not_prefilled = 0;
  for (size_t i = 0; i < reply.choices.size(); i += reply.choices_per_prompt)
    not_prefilled += reply.choices[i].prompt_tokens - reply.choices[i].progress.evaluated;
  timings["prompt_n"] = timings["prompt_n"].get<size_t>() - std::min(not_prefilled, timings["prompt_n"].get<size_t>());
}

// If writing fails, an error event may follow, and must not land in the middle of this event. So a partial event is
// removed from the buffer. If some of it has already been sent, the connection is given up.
void ReplyWriter::write_event(std::string_view name, const Json& data) {
  if (!streams_) return;
  const size_t start = events_.size();
  const bool is_sse = framing_ == Framing::server_sent_events;
  bool has_spilled = false;
  try {
    if (is_sse && !name.empty()) events_.append("event: ").append(name).append("\n");
    if (is_sse) events_ += "data: ";
    lazy_.write(data, [&](std::string_view text) {
      events_ += text;
      if (!spill_ || events_.size() < kMaxUnsentEvents) return;
      has_spilled = true;
      spill_(take_events());
    });
    events_ += is_sse ? "\n\n" : "\n";
  } catch (...) {
    if (has_spilled) throw ConnectionLost();
    events_.resize(start);
    throw;
  }
}

void ReplyWriter::send_named(const Json& data) { write_event(data.at("type").get_ref<const std::string&>(), data); }

void ReplyWriter::send_done() {
  if (framing_ == Framing::server_sent_events) events_ += "data: [DONE]\n\n";
}

void ReplyWriter::fail(const HttpError& error, const Reply& /*reply*/) { send(openai_error(error)); }

std::optional<Json> ReplyWriter::progress_in(const Delta& delta, const Reply& reply) const {
  if (!reports_progress_ || !delta.progress) return {};
  const PromptProgress& progress = *delta.progress;
  return Json{{"total", reply.choices[delta.choice].prompt_tokens},
              {"cache", progress.evaluated - std::min(progress.evaluated, progress.computed)},
              {"processed", progress.evaluated},
              {"time_ms", (Clock::now() - start_) / std::chrono::milliseconds(1)}};
}

ParsedRequest parse_request(RequestParser parse, const Fields& body, const ServedModel& model, UrlReader read_url) {
  RequestPictures& pictures = body.pictures();
  pictures = {.are_taken = model.model().vision() != nullptr, .read_url = std::move(read_url)};
  ParsedRequest parsed = parse(body, model);
  if (Chat* chat = std::get_if<Chat>(&parsed.request.input)) chat->conversation.pictures = std::move(pictures.files);
  for (const char* key : {"mm_processor_kwargs", "media_io_kwargs"}) {  // vLLM's settings for pictures
    if (const Json* settings = body.find(key); settings != nullptr && !settings->empty() && pictures.count > 0)
      body.leave_out(key);
  }
  body.note_unknown_fields();
  parsed.notices = body.notices();
  note_lost_bytes(body.json(), model.tokenizer(), parsed.notices);
  return parsed;
}

Json openai_error(const HttpError& error) {
  Json details{
      {"message", error.what()}, {"type", error_type(error.status())}, {"param", nullptr}, {"code", error.status()}};
  if (const auto& too_long = error.too_long()) {
    details.update({{"type", "exceed_context_size_error"},
                    {"code", "context_length_exceeded"},
                    {"n_prompt_tokens", too_long->prompt},
                    {"n_ctx", too_long->context}});
  }
  return {{"error", std::move(details)}};
}

Json anthropic_error(const HttpError& error) {
  Json details{{"type", error_type(error.status())}, {"message", error.what()}};
  if (error.status() == 413) details["type"] = "request_too_large";
  if (error.status() >= 500) details["type"] = error.status() == 503 ? "overloaded_error" : "api_error";
  // Claude Code compacts its history only if the message has exactly this wording.
  if (const auto& too_long = error.too_long()) {
    details["message"] = fmt::format("prompt is too long: {} tokens > {} maximum", too_long->prompt, too_long->context);
  }
  return {{"type", "error"}, {"error", std::move(details)}};
}

}  // namespace samovar
