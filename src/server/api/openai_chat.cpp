// OpenAI's /v1/chat/completions.
#include "base/overloaded.h"
#include "server/api/chat_fields.h"
#include "server/api/choices_writer.h"
#include "server/api/order_fields.h"
#include "server/api/reply_json.h"

namespace samovar::server {
namespace {

Message read_chat_message(const Fields& fields, bool is_newest) {
  Message message{.role = read_role(fields), .place = fields.place()};
  const bool is_new = is_newest && message.role == Role::user;
  message.text = read_content(fields, "content", is_new ? OtherMedia::refused : OtherMedia::replaced);
  message.name = fields.text("name").value_or("");
  message.call_id = fields.text("tool_call_id").value_or("");
  if (message.role != Role::assistant) return message;
  for (const char* key : {"thinking", "reasoning", "reasoning_content"}) {
    if (fields.holds_text(key)) message.reasoning = fields.required_text(key);
  }
  for (const Fields& call : fields.objects("tool_calls")) {
    const Fields function = call.required_object("function");
    message.calls.push_back(
        {call.text("id").value_or(""), function.required_text("name"), read_arguments(function, "arguments")});
  }
  return message;
}

Json chat_call_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

class ChatWriter : public ChoicesWriter {
 public:
  ChatWriter(const Fields& request, const ServedModel& model, const Order& order)
      : ChoicesWriter(request, model, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        is_scored_(order.top_logprobs.has_value()),
        sent_(order.choices) {}

  void begin(const Reply& reply) override {
    for (size_t i = 0; i < reply.choices.size(); ++i)
      send(chunk(i, {{"delta", {{"role", "assistant"}, {"content", ""}}}}));
  }

 private:
  struct Sent {
    size_t calls = 0;
    size_t scores = 0;
  };

  Json news_in(const Delta& delta, const Choice& choice, bool is_needed) override {
    if (delta.pieces.empty() && !is_needed) return nullptr;
    Sent& sent = sent_[delta.choice];
    Json news = Json::object();
    const auto append = [&](const char* key, const std::string& text) { news[key] = news.value(key, "") + text; };
    for (const ReplyPiece& piece : delta.pieces) {
      std::visit(Overloaded{[&](const ReasoningPiece& more) { append("reasoning_content", more.text); },
                            [&](const TextPiece& more) { append("content", more.text); },
                            [&](const ToolCall& call) {
                              news["tool_calls"].emplace_back(chat_call_json(call))["index"] = sent.calls++;
                            }},
                 piece);
    }
    const auto unsent = std::span(choice.tokens).subspan(std::exchange(sent.scores, choice.tokens.size()));
    return {{"delta", std::move(news)}, {"logprobs", unsent.empty() ? Json() : logprobs_of(unsent)}};
  }

  Json whole(size_t /*index*/, const Choice& choice) override {
    const Message& reply = choice.message;
    Json message{{"role", "assistant"},
                 {"content", reply.text.empty() && !reply.calls.empty() ? Json() : Json(reply.text)}};
    if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
    for (const ToolCall& call : reply.calls) message["tool_calls"].push_back(chat_call_json(call));
    return {{"message", std::move(message)}, {"logprobs", logprobs_of(choice.tokens)}};
  }

  Json logprobs_of(std::span<const ScoredToken> tokens) const {
    return is_scored_ ? Json{{"content", scores_of(tokens, model_.tokenizer())}} : Json();
  }

  bool is_scored_;
  std::vector<Sent> sent_;
};

}  // namespace

Translation translate_chat_completion(const Fields& request, const ServedModel& model) {
  Order order = read_order(request, model);
  order.choices = request.integer("n", 1, kMostChoices).value_or(1);
  const auto rivals = request.integer("top_logprobs", 0, kMostTopLogprobs);
  if (request.flag("logprobs") == true) order.top_logprobs = rivals.value_or(0);
  if (request.find("functions") != nullptr) request.refuse("functions", "left out; give them as 'tools'");

  Chat chat = read_chat(request, model);
  const std::vector<Fields> messages = read_message_list(request, "messages");
  const size_t newest = newest_input(messages);
  for (size_t i = 0; i < messages.size(); ++i)
    chat.conversation.messages.push_back(read_chat_message(messages[i], i == newest));
  for (const Fields& tool : request.objects("tools")) {
    if (const std::string type = tool.text("type").value_or("function"); type != "function") {
      report_left_out("A tool of type", type);
    } else {
      chat.conversation.tools.push_back(read_tool(tool.required_object("function"), "parameters"));
    }
  }
  chat.choice = read_tool_choice(request);
  order.input = std::move(chat);
  auto writer = std::make_unique<ChatWriter>(request, model, order);
  return {std::move(order), std::move(writer)};
}

}  // namespace samovar::server
