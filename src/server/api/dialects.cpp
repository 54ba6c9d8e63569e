#include "server/api/dialects.h"

#include <ctime>

namespace samovar::server {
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

}  // namespace

ReplyWriter::ReplyWriter(const Fields& request, const ServedModel& model)
    : model_(model),
      created_(std::time(nullptr)),
      streams_(request.flag("stream").value_or(false)),
      reports_progress_(request.flag("return_progress").value_or(false)) {}

void ReplyWriter::send(const Json& data) {
  if (streams_) events_ += fmt::format("data: {}\n\n", write_json(data));
}

void ReplyWriter::send_named(const Json& data) {
  if (streams_) events_ += fmt::format("event: {}\n", data.at("type").get<std::string>());
  send(data);
}

void ReplyWriter::send_done() { events_ += "data: [DONE]\n\n"; }

void ReplyWriter::fail(const HttpError& error, const Reply& /*reply*/) { send(openai_error(error)); }

std::optional<Json> ReplyWriter::progress_in(const Delta& delta, const Reply& reply) const {
  if (!reports_progress_ || !delta.progress) return {};
  const PromptProgress& progress = *delta.progress;
  return Json{{"total", reply.choices[delta.choice].prompt_tokens},
              {"cache", progress.evaluated - std::min(progress.evaluated, progress.computed)},
              {"processed", progress.evaluated},
              {"time_ms", (Clock::now() - start_) / std::chrono::milliseconds(1)}};
}

Json openai_error(const HttpError& error) {
  Json body{
      {"message", error.what()}, {"type", error_type(error.status())}, {"param", nullptr}, {"code", error.status()}};
  if (const auto* too_long = dynamic_cast<const PromptTooLong*>(&error)) {
    body.update({{"type", "exceed_context_size_error"},
                 {"code", "context_length_exceeded"},
                 {"n_prompt_tokens", too_long->tokens},
                 {"n_ctx", too_long->context}});
  }
  return {{"error", std::move(body)}};
}

Json anthropic_error(const HttpError& error) {
  Json body{{"type", error_type(error.status())}, {"message", error.what()}};
  if (error.status() == 413) body["type"] = "request_too_large";
  if (error.status() >= 500) body["type"] = error.status() == 503 ? "overloaded_error" : "api_error";
  // Claude Code shortens its history only when it reads these very words.
  if (const auto* too_long = dynamic_cast<const PromptTooLong*>(&error)) {
    body["message"] = fmt::format("prompt is too long: {} tokens > {} maximum", too_long->tokens, too_long->context);
  }
  return {{"type", "error"}, {"error", std::move(body)}};
}

}  // namespace samovar::server
