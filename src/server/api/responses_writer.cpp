#include "server/api/responses_writer.h"

#include "base/overloaded.h"
#include "server/api/reply_json.h"

namespace samovar::server {
namespace {

class ResponsesWriter : public ReplyWriter {
 public:
  ResponsesWriter(const Fields& request, const ServedModel& model, ClientTools tools)
      : ReplyWriter(request, model), tools_(std::move(tools)) {
    for (const char* key : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls", "reasoning",
                            "temperature", "text", "tool_choice", "tools", "top_p"}) {
      if (const Json* value = request.find(key)) response_[key] = *value;
    }
  }

  void begin(const Reply& reply) override {
    send_response("response.created");
    heartbeat(reply);
  }

  void add(const Delta& delta, const Reply& /*reply*/) override {
    for (const ReplyPiece& piece : delta.pieces) {
      std::visit(Overloaded{[&](const ReasoningPiece& more) { add_text("reasoning_text", more.text); },
                            [&](const TextPiece& more) { add_text("output_text", more.text); },
                            [&](const ToolCall& call) { add_call(call); }},
                 piece);
    }
  }

  // Codex takes no comment for a sign of life.
  void heartbeat(const Reply& /*reply*/) override { send_response("response.in_progress"); }

  Json end(const Reply& reply) override {
    const bool is_cut_off = reply.choices.front().finish->reason == Finish::Reason::length;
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

  bool streams_refusal(const HttpError& error) const override {
    return dynamic_cast<const PromptTooLong*>(&error) != nullptr;
  }

 private:
  void send_event(const std::string& type, const Json& fields) {
    Json event{{"type", type}, {"sequence_number", sequence_number_++}};
    event.update(fields);
    send_named(event);
  }

  void send_response(const std::string& type) { send_event(type, {{"response", response_}}); }

  // An item joins the output once it is done.
  void send_item(const std::string& stage) {
    send_event("response.output_item." + stage, {{"output_index", response_["output"].size()}, {"item", item_}});
    if (stage == "done") response_["output"].push_back(std::exchange(item_, {}));
  }

  void send_about_item(const std::string& type, Json fields) {
    fields.update({{"item_id", item_["id"]}, {"output_index", response_["output"].size()}});
    if (item_.contains("content")) fields["content_index"] = 0;
    if (type.starts_with("output_text")) fields["logprobs"] = Json::array();
    send_event("response." + type, fields);
  }

  void add_text(const std::string& type, const std::string& text) {
    if (part_.is_null() || part_["type"] != type) {
      close_text("completed");
      part_ = {{"type", type}, {"text", ""}};
      if (type == "output_text") {
        part_["annotations"] = Json::array();
        item_ = {{"id", random_id("msg_")}, {"type", "message"}, {"role", "assistant"}};
      } else {
        item_ = {{"id", random_id("rs_")}, {"type", "reasoning"}, {"summary", Json::array()}};
      }
      item_.update({{"status", "in_progress"}, {"content", Json::array()}});
      send_item("added");
      send_about_item("content_part.added", {{"part", part_}});
    }
    part_["text"].get_ref<std::string&>() += text;
    send_about_item(type + ".delta", {{"delta", text}});
  }

  void close_text(const std::string& status) {
    if (part_.is_null()) return;
    send_about_item(part_["type"].get<std::string>() + ".done", {{"text", part_["text"]}});
    send_about_item("content_part.done", {{"part", part_}});
    item_["status"] = status;
    item_["content"].push_back(std::exchange(part_, {}));
    send_item("done");
  }

  void add_call(const ToolCall& call) {
    close_text("completed");
    const ClientTool tool = tools_.contains(call.name) ? tools_.at(call.name) : ClientTool{call.name, "", false};
    const std::string type = tool.is_custom ? "custom_tool_call" : "function_call";
    const std::string key = tool.is_custom ? "input" : "arguments";
    std::string value = call.arguments;
    if (const Json input = Json::parse(value).value("input", Json()); tool.is_custom && input.is_string())
      value = input;

    item_ = {{"id", random_id(tool.is_custom ? "ctc_" : "fc_")},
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

  ClientTools tools_;
  Json response_{{"id", random_id("resp_")},
                 {"object", "response"},
                 {"created_at", created_},
                 {"model", model_.defaults().name},
                 {"status", "in_progress"},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"output", Json::array()},
                 {"parallel_tool_calls", true},
                 {"tool_choice", "auto"},
                 {"tools", Json::array()},
                 {"store", false},
                 {"usage", nullptr}};
  Json item_;  // that is open
  Json part_;  // of that item, if it holds text
  size_t sequence_number_ = 0;
};

}  // namespace

std::unique_ptr<ReplyWriter> make_responses_writer(const Fields& request, const ServedModel& model, ClientTools tools) {
  return std::make_unique<ResponsesWriter>(request, model, std::move(tools));
}

}  // namespace samovar::server
