#include "text/chat/tool_instructions.h"

#include <fmt/core.h>

#include <utility>

#include "base/strings.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

std::string list_in_text(std::string heading, const std::vector<Tool>& tools) {
  for (const Json& tool : describe_tools(tools, ToolListing::Shape::bare)) heading += "\n" + write_spaced_json(tool);
  return heading;
}

std::string explain_call_syntax(const CallSyntax& syntax) {
  return fmt::format(
      "To call a tool, write exactly this, with its name and your arguments:\n{}{}{}\n"
      "The result will come in the next message.",
      syntax.group_open, syntax.write("tool_name", {{"argument", "value"}}), syntax.group_close);
}

void introduce_first_tools(const TemplateTraits& traits, Conversation& conversation) {
  std::string instructions;
  if (!traits.shows_tools)
    instructions = list_in_text("You can call these tools:", std::exchange(conversation.tools, {}));
  if (!traits.shows_tools || !traits.knows_syntax)
    append_with_separator(instructions, "\n\n", explain_call_syntax(*traits.syntax.calls));
  if (instructions.empty() && !traits.listing.is_in_system_message) return;
  std::vector<Message>& messages = conversation.messages;
  if (messages.empty() || !instructs(messages.front())) messages.insert(messages.begin(), {Role::system});
  if (traits.listing.is_in_system_message) messages.front().role = Role::system;
  append_with_separator(messages.front().content.flatten(), "\n\n", instructions);
}

}  // namespace

void add_tool_instructions(const TemplateTraits& traits, Conversation& conversation) {
  bool has_explained_syntax = !conversation.tools.empty();
  if (has_explained_syntax) introduce_first_tools(traits, conversation);
  std::vector<Message> messages;
  for (Message& message : conversation.messages) {
    if (!message.loaded_tools.empty()) {
      std::string instructions =
          list_in_text("From now on you can call these tools:", std::exchange(message.loaded_tools, {}));
      if (!std::exchange(has_explained_syntax, true))
        append_with_separator(instructions, "\n\n", explain_call_syntax(*traits.syntax.calls));
      // The model would imitate a listing in one of its own messages, so a system message carries it.
      if (message.role == Role::assistant) messages.push_back({Role::system});
      append_with_separator(
          message.role == Role::assistant ? messages.back().content.flatten() : message.content.flatten(), "\n\n",
          instructions);
    }
    messages.push_back(std::move(message));
  }
  conversation.messages = std::move(messages);
}

}  // namespace samovar
