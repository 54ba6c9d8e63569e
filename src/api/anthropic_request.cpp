// Parses a request to Anthropic's Messages API, /v1/messages. anthropic_writer.cpp writes the reply.
#include <algorithm>

#include "api/anthropic_writer.h"
#include "api/builtin_tools.h"
#include "api/chat_fields.h"
#include "api/format_fields.h"
#include "api/request_fields.h"
#include "api/tool_set.h"
#include "base/strings.h"

namespace samovar {
namespace {

void read_anthropic_tool(const Fields& fields, ToolSet& tools, Message* message) {
  const std::string type = fields.text("type").value_or("custom");
  std::optional<Tool> builtin = builtin_tool(type);
  if (!builtin && type != "custom") return tools.leave_out(fields, type);
  Tool tool = read_function_tool(fields, "input_schema");
  if (builtin) {
    append_with_separator(builtin->description, "\n\n", tool.description);
    tool = {tool.name, builtin->description, builtin->parameters, tool.strict};
  }
  const ClientTool client{"function", tool.name, ""};
  tools.add(fields, std::move(tool), client, message);
}

void read_tool_change(const Fields& block, ToolSet& tools, Message& message) {
  const Fields tool = block.required_object("tool");
  const std::string type = tool.required_text("type");
  if (type == "tool_definition") return read_anthropic_tool(tool.required_object("definition"), tools, &message);
  if (type != "tool_reference") return tool.leave_out_whole(type);
  if (block.text("type") == "tool_removal") return tools.withdraw(tool.required_text("name"), message);
  tools.load(tool.required_text("name"), message);
}

Message read_tool_result(const Fields& block, const std::string& place, ToolSet& tools) {
  Message result{.role = Role::tool,
                 .content = read_content(block, "content"),
                 .call_id = block.required_text("tool_use_id"),
                 .place = place};
  const bool has_failed = block.flag("is_error") == true || block.text("status") == "failed";
  if (has_failed && !contains(lower_cased(result.content.text()), "error"))
    result.content.flatten().insert(0, "Error: ");
  if (const Json* content = block.find("content"); content != nullptr && content->is_array()) {
    for (const Json& part : *content) {
      if (part.is_object() && part.value("type", Json()) == "tool_reference") tools.load(part.at("tool_name"), result);
    }
  }
  return result;
}

std::string read_thinking(const Fields& block) {
  const std::string text = block.text("thinking").value_or("");
  return text.empty() ? reasoning_in_signature(block.text("signature").value_or("")).value_or("") : text;
}

// In this API, tool results are blocks inside a user message. Chat templates expect each result as a message of its
// own, so they go to `results`.
void read_blocks(const Fields& fields, Message& message, ToolSet& tools, std::vector<Message>& results) {
  const bool is_assistant = message.role == Role::assistant;
  for (const Fields& block : fields.objects("content")) {
    const std::string type = block.required_text("type");
    if (type == "tool_result") {
      results.push_back(read_tool_result(block, fields.place(), tools));
    } else if (type == "tool_use" && is_assistant) {
      message.calls.push_back({block.required_text("id"), block.required_text("name"), read_arguments(block, "input")});
    } else if (type == "thinking" && is_assistant) {
      append_with_separator(message.reasoning, "\n", read_thinking(block));
    } else if (type == "redacted_thinking") {
      block.leave_out_whole(type);
    } else if (type == "tool_addition" || type == "tool_removal") {
      read_tool_change(block, tools, message);
    } else {
      message.content.add(read_part(block));
      for (const Fields& change : block.objects("tool_changes")) read_tool_change(change, tools, message);
    }
  }
}

void read_anthropic_messages(const Fields& body, Chat& chat, ToolSet& tools, NewMedia& new_media) {
  std::vector<Message>& messages = chat.conversation.messages;
  const std::vector<Fields> given = read_message_list(body, "messages");
  const size_t newest = newest_input(given);
  for (size_t i = 0; i < given.size(); ++i) {
    const Fields& fields = given[i];
    Message message{.role = read_role(fields), .place = fields.place()};
    if (const auto output = fields.object("output_config")) read_effort(*output, "effort", chat.reasoning);
    const bool is_cleared = fields.one_of("clear_at", {"next_user_message", "never"}) == "next_user_message" &&
                            i < newest && newest < given.size();
    const size_t before = messages.size();
    if (fields.holds_text("content")) {
      message.content = fields.required_text("content");
    } else {
      read_blocks(fields, message, tools, messages);
    }
    const bool has_results = messages.size() > before;
    // Media next to a tool result was read by a tool, and not attached by the user. Refusing it would stop the agent
    // permanently.
    if (i == newest && !has_results) new_media = NewMedia::in(message.content);
    if (is_cleared) message.content = {};
    if (has_results || message.role == Role::system) {
      add_unless_empty(std::move(message), messages);
    } else {
      messages.push_back(std::move(message));
    }
  }
}

// Of the `context_management` edits, only clear_thinking is applied. The others, which trim a long history, are
// reported as left out. A history that is too long is then refused, and the client compacts it.
void read_context_edits(const Fields& body, std::vector<Message>& messages) {
  const std::optional<Fields> management = body.object("context_management");
  size_t turns = SIZE_MAX;
  for (const Fields& edit : management ? management->objects("edits") : std::vector<Fields>()) {
    const std::string type = edit.required_text("type");
    if (!type.starts_with("clear_thinking")) {
      edit.leave_out_whole(type);
    } else if (!edit.holds_text("keep")) {
      const std::optional<Fields> keep = edit.object("keep");
      const int64_t count = keep ? keep->integer("value", 0).value_or(INT64_MAX) : 1;
      turns = std::min(turns, static_cast<size_t>(count));
    }
  }
  keep_reasoning_of_turns(turns, messages);
}

ToolChoice read_anthropic_choice(const Fields& body) {
  const std::optional<Fields> fields = body.object("tool_choice");
  if (!fields) return {};
  const std::string type = fields->one_of("type", {"auto", "any", "tool", "none"}).value_or("auto");
  const bool parallel = fields->flag("disable_parallel_tool_use") != true;
  if (type == "tool") return {ToolChoice::Kind::required, {fields->required_text("name")}, false};
  return {.kind = type == "auto"  ? ToolChoice::Kind::automatic
                  : type == "any" ? ToolChoice::Kind::required
                                  : ToolChoice::Kind::none,
          .parallel = parallel};
}

}  // namespace

ParsedRequest parse_message(const Fields& body, const ServedModel& model) {
  ParsedRequest parsed{read_generation_request(body, model)};
  GenerationRequest& request = parsed.request;
  Chat chat = read_chat(body, model, request);
  if (const auto format = body.object("output_format")) set_format(request, read_format(*format, true));
  if (const auto output = body.object("output_config")) {
    read_effort(*output, "effort", chat.reasoning);
    if (const auto format = output->object("format")) set_format(request, read_format(*format, true));
  }

  ToolSet tools;
  for (const Fields& tool : body.objects("tools")) read_anthropic_tool(tool, tools, nullptr);
  std::vector<Message>& messages = chat.conversation.messages;
  add_unless_empty({.role = Role::system, .content = read_content(body, "system"), .place = "system"}, messages);
  read_anthropic_messages(body, chat, tools, parsed.new_media);
  read_context_edits(body, messages);
  chat.choice = read_anthropic_choice(body);
  chat.choice.parallel &= body.flag("parallel_tool_calls").value_or(true);
  tools.apply_to(chat, request);
  request.input = std::move(chat);
  parsed.writer = make_message_writer(body, model.defaults().name);
  return parsed;
}

}  // namespace samovar
