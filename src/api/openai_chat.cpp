// The parser and the reply writer of OpenAI's /v1/chat/completions.
#include "api/chat_fields.h"
#include "api/choices_writer.h"
#include "api/reply_json.h"
#include "api/request_fields.h"
#include "api/tool_set.h"
#include "base/overloaded.h"
#include "base/strings.h"

namespace samovar {
namespace {

// Gateways send past reasoning back under various keys, often under two at once. The last non-empty one here wins.
std::string read_reasoning_text(const Fields& message) {
  std::string reasoning;
  for (const char* key : {"thinking_blocks", "reasoning_details"}) {
    std::string joined;
    for (const Fields& block : message.objects(key)) {
      block.ignore_rest();
      for (const char* inner : {"thinking", "summary", "text"}) {
        if (block.holds_text(inner)) joined += block.required_text(inner);
      }
    }
    if (!joined.empty()) reasoning = std::move(joined);
  }
  for (const char* key : {"thinking", "reasoning", "reasoning_content"}) {
    if (message.holds_text(key) && !message.required_text(key).empty()) reasoning = message.required_text(key);
  }
  return reasoning;
}

// Reads an assistant message's content. Mistral's clients, and gateways to Anthropic, put the reasoning among its
// parts.
Content read_answer(const Fields& message, std::string& reasoning) {
  const Json* content = message.find("content");
  if (content == nullptr || !content->is_array() || !std::ranges::all_of(*content, &Json::is_object))
    return read_content(message, "content");
  Content answer;
  for (const Fields& part : message.objects("content")) {
    if (part.text("type") == "thinking") {
      append_with_separator(reasoning, "\n", read_content(part, "thinking").text());
    } else {
      answer.add(read_part(part));
    }
  }
  return answer;
}

ToolCall read_function_call(const Fields& function, std::string id) {
  return {std::move(id), function.required_text("name"), read_arguments(function, "arguments")};
}

ToolCall read_chat_call(const Fields& call) {
  std::string id = call.text("id").value_or("");
  const std::optional<Fields> custom = call.object("custom");
  if (!custom) return read_function_call(call.required_object("function"), std::move(id));
  return {std::move(id), custom->required_text("name"), arguments_of_input(custom->required_text("input"))};
}

Message read_chat_message(const Fields& fields, const ServedModel& model) {
  Message message{.role = read_role(fields), .place = fields.place()};
  message.content =
      message.role == Role::assistant ? read_answer(fields, message.reasoning) : read_content(fields, "content");
  message.name = fields.text("name").value_or("");
  if (!message.name.empty() && message.role != Role::tool && !model.shows_names()) fields.leave_out("name");
  message.call_id = fields.text("tool_call_id").value_or("");
  if (message.role != Role::assistant) return message;
  message.content.add(fields.text("refusal").value_or(""));
  if (const auto audio = fields.object("audio")) {
    message.content.add(audio->text("transcript").value_or(placeholder_for(*audio, "audio")));
  }
  if (std::string reasoning = read_reasoning_text(fields); !reasoning.empty()) message.reasoning = std::move(reasoning);
  if (const auto function = fields.object("function_call")) message.calls.push_back(read_function_call(*function, ""));
  for (const Fields& call : fields.objects("tool_calls")) message.calls.push_back(read_chat_call(call));
  return message;
}

void read_chat_tool(const Fields& fields, ToolSet& tools) {
  const std::string type = fields.text("type").value_or("function");
  if (type != "function" && type != "custom") return tools.leave_out(fields, type);
  const Fields inner = fields.required_object(type);
  inner.ignore({"defer_loading"});
  Tool tool = type == "custom" ? read_custom_tool(inner) : read_function_tool(inner, "parameters");
  tool.strict |= fields.flag("strict").value_or(false);
  const ClientTool client{type, tool.name, ""};
  tools.add(fields, std::move(tool), client);
}

class ChatWriter : public ChoicesWriter {
 public:
  ChatWriter(const Fields& body, const ServedModel& model, const GenerationRequest& request, ClientTools tools)
      : ChoicesWriter(body, model, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        is_scored_(request.top_logprobs.has_value()),
        tools_(std::move(tools)),
        sent_(request.choices) {}

  void begin(const Reply& /*reply*/) override { send_roles(); }
  void take_over(ReplyWriter& /*early*/) override { send_roles(); }

 private:
  // How much of one choice has been streamed.
  struct Sent {
    size_t calls = 0;
    size_t scores = 0;
  };

  void send_roles() {
    for (size_t i = 0; i < sent_.size(); ++i) send(chunk(i, {{"delta", {{"role", "assistant"}, {"content", ""}}}}));
  }

  Json call_json(const ToolCall& call) const {
    if (tools_.contains(call.name) && tools_.at(call.name).type == "custom") {
      return {{"id", call.id},
              {"type", "custom"},
              {"custom", {{"name", call.name}, {"input", input_of_arguments(call.arguments)}}}};
    }
    return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
  }

  Json chunk_fields(const Delta& delta, const Reply& reply, bool is_needed) override {
    if (delta.pieces.empty() && !is_needed) return nullptr;
    const Choice& choice = reply.choices[delta.choice];
    Sent& sent = sent_[delta.choice];
    Json increment = Json::object();
    const auto append = [&](const char* key, const std::string& text) {
      increment[key] = increment.value(key, "") + text;
    };
    for (const ReplyPiece& piece : delta.pieces) {
      std::visit(Overloaded{[&](const ReasoningPiece& more) { append("reasoning_content", more.text); },
                            [&](const TextPiece& more) { append("content", more.text); },
                            [&](const ToolCall& call) {
                              increment["tool_calls"].emplace_back(call_json(call))["index"] = sent.calls++;
                            }},
                 piece);
    }
    const auto unsent = std::span(choice.text_scores).subspan(std::exchange(sent.scores, choice.text_scores.size()));
    return {{"delta", std::move(increment)}, {"logprobs", unsent.empty() ? Json() : logprobs_of(unsent)}};
  }

  Json complete_fields(size_t index, const Reply& reply) override {
    const Choice& choice = reply.choices[index];
    const Message& answer = choice.message;
    Json message{{"role", "assistant"},
                 {"content", answer.content.empty() && !answer.calls.empty() ? Json() : Json(answer.content.text())}};
    if (!answer.reasoning.empty()) message["reasoning_content"] = answer.reasoning;
    for (const ToolCall& call : answer.calls) message["tool_calls"].push_back(call_json(call));
    return {{"message", std::move(message)}, {"logprobs", logprobs_of(choice.text_scores)}};
  }

  Json logprobs_of(std::span<const ScoredToken> tokens) {
    return is_scored_ ? Json{{"content", scores_of(tokens, model_.tokenizer(), lazy_)}} : Json();
  }

  bool is_scored_;
  ClientTools tools_;
  std::vector<Sent> sent_;
};

}  // namespace

ParsedRequest parse_chat_completion(const Fields& body, const ServedModel& model) {
  ParsedRequest parsed{read_generation_request(body, model)};
  GenerationRequest& request = parsed.request;
  request.choices = read_choice_count(body);
  // A string ("auto" or "none") has no effect without the legacy `functions`, which is refused anyway.
  if (!body.holds_text("function_call") && body.find("function_call") != nullptr)
    body.refuse("function_call", "left out: use 'tools' and 'tool_choice'");
  const auto top_count = read_top_logprobs_count(body);
  if (body.flag("logprobs").value_or(top_count > 0)) request.top_logprobs = top_count.value_or(0);

  Chat chat = read_chat(body, model, request);
  const std::vector<Fields> messages = read_message_list(body, "messages");
  const size_t newest = newest_input(messages);
  for (size_t i = 0; i < messages.size(); ++i) {
    const Message& message = chat.conversation.messages.emplace_back(read_chat_message(messages[i], model));
    if (i == newest && message.role == Role::user) parsed.new_media = NewMedia::in(message.content);
  }
  ToolSet tools;
  tools.list_deferred_tools();
  for (const Fields& tool : body.objects("tools")) read_chat_tool(tool, tools);
  chat.choice = read_tool_choice(body, tools);
  tools.apply_to(chat, request);
  request.input = std::move(chat);
  parsed.writer = std::make_unique<ChatWriter>(body, model, request, tools.client_tools());
  return parsed;
}

}  // namespace samovar
