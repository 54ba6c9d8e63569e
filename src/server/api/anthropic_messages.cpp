// Anthropic's /v1/messages.
#include "base/overloaded.h"
#include "base/strings.h"
#include "server/api/chat_fields.h"
#include "server/api/dialects.h"
#include "server/api/order_fields.h"
#include "server/api/reply_json.h"

namespace samovar::server {
namespace {

// Clients keep a thinking block only if it is signed. Any signature is taken back.
constexpr std::string_view kSignature = "c2Ftb3Zhcg==";

Message read_tool_result(const Fields& block, const std::string& place) {
  std::string text = read_content(block, "content", OtherMedia::replaced);
  if (block.flag("is_error") == true && !contains(lower_cased(text), "error")) text.insert(0, "Error: ");
  return {.role = Role::tool, .text = std::move(text), .call_id = block.required_text("tool_use_id"), .place = place};
}

// Tools' results are blocks of a user's message here, and messages of their own everywhere else.
void read_blocks(const Fields& fields, bool is_newest, std::vector<Message>& messages) {
  Message message{.role = read_role(fields), .place = fields.place()};
  const bool is_assistants = message.role == Role::assistant;
  if (fields.holds_text("content")) message.text = fields.required_text("content");
  const std::vector<Fields> blocks = fields.holds_text("content") ? std::vector<Fields>() : fields.objects("content");
  const bool has_results =
      std::ranges::any_of(blocks, [](const Fields& block) { return block.text("type") == "tool_result"; });
  // A file beside a result is one that a tool has read. Refusing it would end the agent's work for good.
  const OtherMedia other_media = is_newest && !has_results ? OtherMedia::refused : OtherMedia::replaced;
  for (const Fields& block : blocks) {
    const std::string type = block.required_text("type");
    if (type == "tool_result") {
      messages.push_back(read_tool_result(block, fields.place()));
    } else if (type == "tool_use" && is_assistants) {
      message.calls.push_back({block.required_text("id"), block.required_text("name"), read_arguments(block, "input")});
    } else if (type == "thinking") {
      append_apart(message.reasoning, "\n", block.text("thinking").value_or(""));
    } else if (type == "redacted_thinking") {
      report_left_out("A block of type", type);
    } else {
      append_apart(message.text, "\n", read_part(block, other_media));
    }
  }
  if (!has_results || !message.text.empty()) messages.push_back(std::move(message));
}

ToolChoice read_anthropic_choice(const Fields& request) {
  const std::optional<Fields> fields = request.object("tool_choice");
  if (!fields) return {};
  const std::string type = fields->one_of("type", {"auto", "any", "tool", "none"}).value_or("auto");
  if (type == "tool") return {ToolChoice::Kind::required, {fields->required_text("name")}, false};
  return {.kind = type == "auto"  ? ToolChoice::Kind::automatic
                  : type == "any" ? ToolChoice::Kind::required
                                  : ToolChoice::Kind::none,
          .parallel = fields->flag("disable_parallel_tool_use") != true};
}

Json anthropic_usage(const Reply& reply) {
  const Usage usage = reply.usage();
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.generated_tokens}};
}

class MessageWriter : public ReplyWriter {
 public:
  using ReplyWriter::ReplyWriter;

  void add(const Delta& delta, const Reply& reply) override {
    start(reply);
    for (const ReplyPiece& piece : delta.pieces) {
      std::visit(Overloaded{[&](const ReasoningPiece& more) { add_text("thinking", more.text); },
                            [&](const TextPiece& more) { add_text("text", more.text); },
                            [&](const ToolCall& call) { add_call(call); }},
                 piece);
    }
  }

  void heartbeat(const Reply& reply) override {
    start(reply);
    send_named({{"type", "ping"}});
  }

  Json end(const Reply& reply) override {
    constexpr std::array kReasons{"end_turn", "stop_sequence", "tool_use", "max_tokens"};
    close_block();
    const Finish& finish = *reply.choices.front().finish;
    const Json ending{{"stop_reason", kReasons.at(static_cast<size_t>(finish.reason))},
                      {"stop_sequence", finish.stop_text.empty() ? Json() : Json(finish.stop_text)}};
    send_named({{"type", "message_delta"},
                {"delta", ending},
                {"usage", anthropic_usage(reply)},
                {"timings", timings_of(reply)}});
    send_named({{"type", "message_stop"}});
    Json whole = message(reply);
    whole.update(ending);
    whole["timings"] = timings_of(reply);
    return whole;
  }

  void fail(const HttpError& error, const Reply& /*reply*/) override { send_named(anthropic_error(error)); }

 private:
  Json message(const Reply& reply) const {
    return {
        {"id", id_},          {"type", "message"},      {"role", "assistant"},      {"model", model_.defaults().name},
        {"content", blocks_}, {"stop_reason", nullptr}, {"stop_sequence", nullptr}, {"usage", anthropic_usage(reply)}};
  }

  // It waits for the first step, which tells how much was cached.
  void start(const Reply& reply) {
    if (!std::exchange(has_started_, true)) send_named({{"type", "message_start"}, {"message", message(reply)}});
  }

  void open_block(Json block) {
    close_block();
    send_named({{"type", "content_block_start"}, {"index", blocks_.size()}, {"content_block", block}});
    blocks_.push_back(std::move(block));
  }

  void send_delta(const std::string& type, const std::string& key, std::string_view text) {
    send_named({{"type", "content_block_delta"},
                {"index", blocks_.size() - 1},
                {"delta", {{"type", type + "_delta"}, {key, text}}}});
  }

  void close_block() {
    if (blocks_.empty()) return;
    if (blocks_.back()["type"] == "thinking") {
      blocks_.back()["signature"] = kSignature;
      send_delta("signature", "signature", kSignature);
    }
    send_named({{"type", "content_block_stop"}, {"index", blocks_.size() - 1}});
  }

  void add_text(const std::string& type, const std::string& text) {
    if (blocks_.empty() || blocks_.back()["type"] != type) {
      Json block{{"type", type}, {type, ""}};
      if (type == "thinking") block["signature"] = "";
      open_block(std::move(block));
    }
    blocks_.back()[type].get_ref<std::string&>() += text;
    send_delta(type, type, text);
  }

  void add_call(const ToolCall& call) {
    open_block({{"type", "tool_use"}, {"id", call.id}, {"name", call.name}, {"input", Json::object()}});
    blocks_.back()["input"] = Json::parse(call.arguments);
    send_delta("input_json", "partial_json", call.arguments);
  }

  std::string id_ = random_id("msg_");
  bool has_started_ = false;
  Json blocks_ = Json::array();  // the last is still open
};

}  // namespace

Translation translate_message(const Fields& request, const ServedModel& model) {
  Order order = read_order(request, model);
  Chat chat = read_chat(request, model);
  request.ignore({"cache_control"});
  if (const auto format = request.object("output_format")) set_format(order, read_format(*format, true));
  if (const auto output = request.object("output_config")) {
    read_effort(*output, "effort", chat.reasoning);
    if (const auto format = output->object("format")) set_format(order, read_format(*format, true));
  }

  std::vector<Message>& messages = chat.conversation.messages;
  if (std::string system = read_content(request, "system", OtherMedia::replaced); !system.empty()) {
    messages.push_back({.role = Role::system, .text = std::move(system), .place = "system"});
  }
  const std::vector<Fields> given = read_message_list(request, "messages");
  const size_t newest = newest_input(given);
  for (size_t i = 0; i < given.size(); ++i) read_blocks(given[i], i == newest, messages);
  for (const Fields& tool : request.objects("tools")) {
    const std::string type = tool.text("type").value_or("custom");
    type == "custom" ? chat.conversation.tools.push_back(read_tool(tool, "input_schema"))
                     : report_left_out("A tool of type", type);
  }
  chat.choice = read_anthropic_choice(request);
  order.input = std::move(chat);
  return {std::move(order), std::make_unique<MessageWriter>(request, model)};
}

}  // namespace samovar::server
