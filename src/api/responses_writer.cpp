#include "api/responses_writer.h"

#include "api/reply_json.h"
#include "base/overloaded.h"

namespace samovar {
namespace {

class ResponsesWriter : public ReplyWriter {
 public:
  // `tokenizer` is null unless the client asked for log probabilities.
  ResponsesWriter(const Fields& body, const std::string& model_name, ClientTools tools, const Tokenizer* tokenizer)
      : ReplyWriter(body, model_name), tools_(std::move(tools)), tokenizer_(tokenizer) {
    if (const auto cache = body.object("prompt_cache_options")) is_prewarm_ = cache->flag("prewarm") == true;
  }

  void echo_settings(const Fields& body) {
    for (const char* key : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls", "reasoning",
                            "temperature", "text", "tool_choice", "tools", "top_logprobs", "top_p", "truncation"}) {
      if (const Json* value = body.find(key)) response_[key] = *value;
    }
  }

  void take_over(ReplyWriter& early) override {
    const auto& other = dynamic_cast<const ResponsesWriter&>(early);
    for (const char* key : {"id", "created_at"}) response_[key] = other.response_.at(key);
    sequence_number_ = other.sequence_number_;
  }

  void begin(const Reply& reply) override {
    send_response("response.created");
    heartbeat(reply);
  }

  void add(const Delta& delta, const Reply& reply) override {
    timings_ = Json::object();
    add_timings(timings_, reply);
    if (const std::optional<Json> progress = progress_in(delta, reply))
      send_event("response.in_progress", {{"response", response_}, {"prompt_progress", *progress}});
    std::span<const ScoredToken> scores = delta.text_scores;
    for (const ReplyPiece& piece : delta.pieces) {
      std::visit(
          Overloaded{[&](const ReasoningPiece& more) { add_text("reasoning_text", more.text); },
                     [&](const TextPiece& more) { add_text("output_text", more.text, std::exchange(scores, {})); },
                     [&](const ToolCall& call) { add_call(call); }},
          piece);
    }
  }

  // Codex does not count an SSE comment as a sign of life, so the heartbeat is an event.
  void heartbeat(const Reply& /*reply*/) override { send_response("response.in_progress"); }

  Json end(const Reply& reply) override {
    const bool is_cut_off = !is_prewarm_ && reply.choices.front().finish->reason == Finish::Reason::length;
    const std::string status = is_cut_off ? "incomplete" : "completed";
    close_text(status);
    const Usage usage = reply.usage();
    response_["status"] = status;
    if (is_cut_off) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = {{"input_tokens", usage.prompt_tokens},
                          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                          {"output_tokens", usage.generated_tokens},
                          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                          {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
    response_["timings"] = timings_of(reply);
    send_response("response." + status);
    return response_;
  }

  void fail(const HttpError& error, const Reply& /*reply*/) override {
    const char* code = streams_refusal(error) ? "context_length_exceeded"
                       : error.status() < 500 ? "invalid_prompt"
                                              : "server_error";
    response_["status"] = "failed";
    response_["error"] = {{"code", code}, {"message", error.what()}};
    send_response("response.failed");
  }

  bool streams_refusal(const HttpError& error) const override { return error.too_long().has_value(); }

 private:
  void send_event(const std::string& type, const Json& fields) {
    Json event{{"type", type}, {"sequence_number", sequence_number_++}};
    event.update(fields);
    event.update(timings_);
    send_named(event);
  }

  void send_response(const std::string& type) { send_event(type, {{"response", response_}}); }

  // `stage` is "added" or "done". A done item moves into the response's `output`.
  void send_item(const std::string& stage) {
    send_event("response.output_item." + stage, {{"output_index", response_["output"].size()}, {"item", item_}});
    if (stage == "done") response_["output"].push_back(std::exchange(item_, {}));
  }

  void send_about_item(const std::string& type, Json fields) {
    fields.update({{"item_id", item_["id"]}, {"output_index", response_["output"].size()}});
    if (item_.contains("content")) fields["content_index"] = 0;
    send_event("response." + type, fields);
  }

  void add_text(const std::string& type, const std::string& text, std::span<const ScoredToken> scores = {}) {
    if (part_.is_null() || part_["type"] != type) {
      close_text("completed");
      part_ = {{"type", type}, {"text", ""}};
      if (type == "output_text") {
        part_.update({{"annotations", Json::array()}, {"logprobs", Json::array()}});
        item_ = {{"id", random_id("msg_")}, {"type", "message"}, {"role", "assistant"}};
      } else {
        item_ = {{"id", random_id("rs_")}, {"type", "reasoning"}, {"summary", Json::array()}};
      }
      item_.update({{"status", "in_progress"}, {"content", Json::array()}});
      send_item("added");
      send_about_item("content_part.added", {{"part", part_}});
    }
    part_["text"].get_ref<std::string&>() += text;
    Json increment{{"delta", text}};
    if (type == "output_text") {
      increment["logprobs"] =
          tokenizer_ != nullptr && streams() ? scores_of(scores, *tokenizer_, lazy_) : Json::array();
      part_scores_.insert(part_scores_.end(), scores.begin(), scores.end());
    }
    send_about_item(type + ".delta", std::move(increment));
  }

  void close_text(const std::string& status) {
    if (part_.is_null()) return;
    if (const size_t count = part_scores_.size(); count > 0) {
      part_["logprobs"] = lazy_.reusable_list(count, [this, scores = std::exchange(part_scores_, {})](size_t i) {
        return score_with_top_logprobs(scores[i], *tokenizer_);
      });
    }
    Json whole{{"text", part_["text"]}};
    if (part_.contains("logprobs")) whole["logprobs"] = part_["logprobs"];
    send_about_item(part_["type"].get<std::string>() + ".done", std::move(whole));
    send_about_item("content_part.done", {{"part", part_}});
    item_["status"] = status;
    item_["content"].push_back(std::exchange(part_, {}));
    send_item("done");
  }

  void add_call(const ToolCall& call) {
    close_text("completed");
    const ClientTool tool = tools_.contains(call.name) ? tools_.at(call.name) : ClientTool{"function", call.name, ""};
    if (tool.type != "function" && tool.type != "custom") return add_builtin_call(call, tool.type);
    const bool is_custom = tool.type == "custom";
    const std::string type = is_custom ? "custom_tool_call" : "function_call";
    const std::string key = is_custom ? "input" : "arguments";
    const std::string value = is_custom ? input_of_arguments(call.arguments) : call.arguments;
    item_ = {{"id", random_id(is_custom ? "ctc_" : "fc_")},
             {"type", type},
             {"status", "in_progress"},
             {"call_id", call.id},
             {"name", tool.name},
             {key, ""}};
    if (!tool.group.empty()) item_["namespace"] = tool.group;
    send_item("added");
    send_about_item(type + "_" + key + ".delta", {{"delta", value}});
    send_about_item(type + "_" + key + ".done", {{"name", tool.name}, {key, value}});
    item_.update({{"status", "completed"}, {key, value}});
    send_item("done");
  }

  // Calls to the API's built-in tools have item types of their own, with the arguments as an object.
  void add_builtin_call(const ToolCall& call, const std::string& type) {
    item_ = {{"id", random_id("fc_")}, {"type", type + "_call"}, {"status", "in_progress"}, {"call_id", call.id}};
    Json arguments = type == "local_shell" ? Json::parse(call.arguments) : LazyJson::verbatim(call.arguments);
    if (type == "tool_search") item_["execution"] = "client";
    if (type == "local_shell") arguments.update({{"type", "exec"}, {"env", arguments.value("env", Json::object())}});
    item_[type == "tool_search" ? "arguments" : type == "apply_patch" ? "operation" : "action"] = std::move(arguments);
    send_item("added");
    item_["status"] = "completed";
    send_item("done");
  }

  ClientTools tools_;
  const Tokenizer* tokenizer_;
  bool is_prewarm_ = false;
  Json response_{{"id", random_id("resp_")},
                 {"object", "response"},
                 {"created_at", created_},
                 {"model", model_name_},
                 {"status", "in_progress"},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"output", Json::array()},
                 {"parallel_tool_calls", true},
                 {"tool_choice", "auto"},
                 {"tools", Json::array()},
                 {"store", false},
                 {"usage", nullptr}};
  Json item_;  // the output item being written, or null
  Json part_;  // that item's content part, if it holds text
  std::vector<ScoredToken> part_scores_;
  Json timings_ = Json::object();  // merged into each event; empty unless the client asked for timings
  size_t sequence_number_ = 0;
};

}  // namespace

std::unique_ptr<ReplyWriter> make_responses_writer(const Fields& body, const ServedModel& model,
                                                   const GenerationRequest& request, ClientTools tools) {
  const Tokenizer* tokenizer = request.top_logprobs ? &model.tokenizer() : nullptr;
  auto writer = std::make_unique<ResponsesWriter>(body, model.defaults().name, std::move(tools), tokenizer);
  writer->echo_settings(body);
  return writer;
}

// An early writer does not echo the request's settings: it would hold their copies while the request waits for memory.
std::unique_ptr<ReplyWriter> make_early_responses_writer(const Fields& body, const std::string& model_name) {
  return std::make_unique<ResponsesWriter>(body, model_name, ClientTools(), nullptr);
}

}  // namespace samovar
