// Parses a request to OpenAI's Responses API, /v1/responses. The server stores no responses, so each request carries
// its whole history. responses_writer.cpp writes the reply.
#include <algorithm>

#include "api/chat_fields.h"
#include "api/format_fields.h"
#include "api/request_fields.h"
#include "api/responses_tools.h"
#include "api/responses_writer.h"
#include "base/strings.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

// A call to one of the API's built-in tools has its arguments in `arguments`, `action` or `operation`.
ToolCall read_call_item(const Fields& item, const std::string& type) {
  ToolCall call{item.text("call_id").value_or(item.text("id").value_or(""))};
  if (type == "function_call" || type == "custom_tool_call") {
    call.name = flat_name(item.text("namespace").value_or(""), item.required_text("name"));
    call.arguments =
        type == "function_call" ? read_arguments(item, "arguments") : arguments_of_input(item.required_text("input"));
    return call;
  }
  call.name = type.substr(0, type.rfind("_call"));
  item.ignore({"environment"});
  for (const char* key : {"arguments", "action", "operation"}) {
    if (item.find(key) != nullptr) call.arguments = read_arguments(item, key);
  }
  return call;
}

bool is_client_call(const std::string& type) {
  return type == "function_call" || type == "custom_tool_call" || type == "tool_search_call" || type == "shell_call" ||
         type == "local_shell_call" || type == "apply_patch_call";
}

Content read_output(const Fields& item, const std::string& type) {
  if (type == "shell_call_output") return read_unknown(item, type);
  Content output = read_content(item, "output");
  if (type != "apply_patch_call_output") return output;
  return fmt::format("{}{}{}", item.text("status").value_or("completed"), output.empty() ? "" : ": ", output.text());
}

// Converts the items of `input`, in order, into chat messages.
class ItemReader {
 public:
  ItemReader(Chat& chat, GenerationRequest& request, ToolSet& tools)
      : chat_(chat), request_(request), tools_(tools), messages_(chat.conversation.messages) {}

  // `new_media` is null unless this item is the one that newest_input() chose.
  void read(const Fields& item, NewMedia* new_media) {
    const std::string type = item.text("type").value_or(
        item.find("role") == nullptr && item.holds_text("id") ? "item_reference" : "message");
    if (type == "item_reference") item.refuse("type", "that of a whole item, not item_reference: samovar stores none");
    if (type == "compaction_trigger")
      item.refuse("type", "another than compaction_trigger: ask for a summary in a message");
    if (!messages_.empty()) has_begun_ |= !instructs(messages_.back());
    if (type == "message") return read_message(item, new_media);
    if (type == "agent_message") return read_agent_message(item);
    if (type == "reasoning") return read_reasoning_item(item);
    if (type == "additional_tools") return read_additional_tools(item);
    if (type == "configuration_update") return read_update(item);
    if (type == "tool_search_output") return read_found_tools(item);
    if (is_client_call(type)) return add_call(item, read_call_item(item, type));
    if (type.ends_with("_output") && is_client_call(type.substr(0, type.rfind("_output")))) {
      return add_result(result_for(item, read_output(item, type)));
    }
    // Any other item, such as a hosted tool's result, becomes a user message. As a system message it would count as an
    // instruction, and as an assistant message the model would imitate it.
    const bool is_encrypted = contains(type, "compaction");
    add_message({.role = Role::user,
                 .content = is_encrypted ? read_encrypted(item, type) : read_unknown(item, type),
                 .place = item.place()});
  }

  // Stops waiting for tool results, and appends the messages that were held back. Call it after the last item too.
  void end_turn() {
    open_calls_.clear();
    std::ranges::move(held_, std::back_inserter(messages_));
    held_.clear();
  }

 private:
  // Returns the assistant message that the item belongs to. A turn's reasoning, text and calls come as separate items.
  Message& turn_for(const Fields& item) {
    if (messages_.empty() || messages_.back().role != Role::assistant || !held_.empty()) {
      end_turn();
      messages_.push_back({.role = Role::assistant, .place = item.place()});
    }
    return messages_.back();
  }

  static Message result_for(const Fields& item, Content content) {
    return {.role = Role::tool,
            .content = std::move(content),
            .call_id = item.text("call_id").value_or(
                item.text("type") == "local_shell_call_output" ? item.text("id").value_or("") : ""),
            .name = flat_name(item.text("namespace").value_or(""), item.text("name").value_or("")),
            .place = item.place()};
  }

  // Chat templates expect a result right after its call, so a message that the client put between them is held back.
  void add_message(Message message) { (open_calls_.empty() ? messages_ : held_).push_back(std::move(message)); }

  void add_change(Message message) { add_unless_empty(std::move(message), open_calls_.empty() ? messages_ : held_); }

  void add_result(Message result) {
    if (open_calls_.erase(result.call_id) == 0) {
      if (!result.name.empty()) result.content.flatten().insert(0, result.name + ": ");
      return add_message(std::move(result));
    }
    messages_.push_back(std::move(result));
    if (open_calls_.empty()) end_turn();
  }

  void add_call(const Fields& item, ToolCall call) {
    Message& turn = turn_for(item);
    open_calls_.insert(call.id);
    turn.calls.push_back(std::move(call));
  }

  // A compaction item is encrypted, and only the server that made it can read it.
  static std::string read_encrypted(const Fields& item, const std::string& type) {
    item.leave_out_whole(type);
    return read_unknown(item, type);
  }

  void read_message(const Fields& item, NewMedia* new_media) {
    const Role role = read_role(item);
    Content content = read_content(item, "content");
    if (role == Role::assistant) return append_with_separator(turn_for(item).content.flatten(), "\n\n", content.text());
    if (new_media != nullptr) *new_media = NewMedia::in(content);
    add_message({.role = role, .content = std::move(content), .place = item.place()});
  }

  void read_agent_message(const Fields& item) {
    const std::string text = fmt::format("Message from {} to {}:\n{}", item.text("author").value_or("an agent"),
                                         item.text("recipient").value_or("you"), read_content(item, "content").text());
    add_message({.role = Role::user, .content = text, .place = item.place()});
  }

  void read_reasoning_item(const Fields& item) {
    const std::string text = read_content(item, "content").text();
    const std::string summary = read_content(item, "summary").text();
    if (text.empty() && summary.empty() && item.holds_text("encrypted_content")) item.leave_out("encrypted_content");
    append_with_separator(turn_for(item).reasoning, "\n\n", text.empty() ? summary : text);
  }

  // Tools that are added before the first message other than an instruction still go into the template's tool list.
  void read_additional_tools(const Fields& item) {
    item.ignore({"role"});
    Message message{.role = Role::developer, .place = item.place()};
    read_response_tools(item, "tools", tools_, has_begun_ ? &message : nullptr);
    add_change(std::move(message));
  }

  void read_update(const Fields& item) {
    if (const auto reasoning = item.object("reasoning")) read_openai_reasoning(*reasoning, chat_.reasoning);
    if (const auto text = item.object("text")) request_.format = read_format(text->required_object("format"));
    Message message{.role = Role::developer, .place = item.place()};
    if (const auto update = item.object("tools")) read_tool_update(*update, tools_, message);
    add_change(std::move(message));
  }

  void read_found_tools(const Fields& item) {
    Message result = result_for(item, "");
    read_response_tools(item, "tools", tools_, &result);
    if (result.loaded_tools.empty()) result.content.add("No further tool was found.");
    add_result(std::move(result));
  }

  Chat& chat_;
  GenerationRequest& request_;
  ToolSet& tools_;
  std::vector<Message>& messages_;
  std::set<std::string> open_calls_;  // the ids of the last turn's calls that have no result yet
  std::vector<Message> held_;         // messages held back until those results have come
  bool has_begun_ = false;            // whether anything but instructions has come
};

void read_response_input(const Fields& body, Chat& chat, ToolSet& tools, ParsedRequest& parsed) {
  std::vector<Message>& messages = chat.conversation.messages;
  add_unless_empty({.role = Role::system, .content = body.text("instructions").value_or(""), .place = "instructions"},
                   messages);
  if (body.holds_text("input")) {
    return messages.push_back({.role = Role::user, .content = body.required_text("input"), .place = "input"});
  }
  const std::vector<Fields> items = read_message_list(body, "input");
  const size_t newest = newest_input(items);
  ItemReader reader(chat, parsed.request, tools);
  for (size_t i = 0; i < items.size(); ++i) reader.read(items[i], i == newest ? &parsed.new_media : nullptr);
  reader.end_turn();
  if (const auto reasoning = body.object("reasoning"); reasoning && reasoning->text("context") == "current_turn")
    keep_reasoning_of_turns(1, messages);
}

// Of `include`, only the log probabilities matter. Its other values concern hosted tools, or ask for encrypted
// reasoning, and samovar sends reasoning as plain text.
void read_include(const Fields& body, GenerationRequest& request) {
  const std::vector<std::string> extras = body.texts("include").value_or(std::vector<std::string>());
  const std::optional<size_t> top_count = read_top_logprobs_count(body);
  if (top_count > 0 || std::ranges::count(extras, "message.output_text.logprobs") > 0)
    request.top_logprobs = top_count.value_or(0);
}

}  // namespace

ParsedRequest parse_response(const Fields& body, const ServedModel& model) {
  if (body.find("prompt") != nullptr) body.refuse("prompt", "left out: samovar stores no prompt, so send its text");
  for (const Fields& step : body.objects("context_management")) step.leave_out_whole(step.required_text("type"));
  ParsedRequest parsed{read_generation_request(body, model)};
  GenerationRequest& request = parsed.request;
  if (body.one_of("truncation", {"auto", "disabled"}) == "auto") request.history_limit = model.room_for_prompt(request);
  read_include(body, request);
  body.object("stream_options");  // visited only so that its unknown fields are reported
  if (const auto text = body.object("text"); text && text->object("format")) {
    set_format(request, read_format(text->required_object("format")));
  }

  Chat chat = read_chat(body, model, request);
  if (const auto reasoning = body.object("reasoning"))
    reasoning->one_of("context", {"auto", "current_turn", "all_turns"});
  ToolSet tools;
  read_response_tools(body, "tools", tools);
  read_response_input(body, chat, tools, parsed);
  if (!tools.has("tool_search")) tools.list_deferred_tools();
  chat.choice = read_tool_choice(body, tools);
  tools.apply_to(chat, request);
  request.input = std::move(chat);
  parsed.writer = make_responses_writer(body, model, request, tools.client_tools());
  return parsed;
}

}  // namespace samovar
