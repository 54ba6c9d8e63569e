#include "text/chat/repairs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

using Messages = std::vector<Message>;

constexpr std::string_view kParagraph = "\n\n";
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";

bool instructs(const Message& message) { return message.role == Role::system || message.role == Role::developer; }

// Claude Code starts its system prompt with a line that changes with each request, and is not meant for the model.
void drop_billing_header(Messages& messages) {
  if (messages.empty() || !instructs(messages.front())) return;
  std::string& text = messages.front().text;
  if (!text.starts_with(kBillingHeader)) return;
  text = trimmed_start(std::string_view(text).substr(std::min(text.find('\n'), text.size())));
  if (text.empty()) messages.erase(messages.begin());
}

void merge_into(Message& earlier, Message later) {
  append_apart(earlier.text, kParagraph, later.text);
  append_apart(earlier.reasoning, kParagraph, later.reasoning);
  earlier.calls.insert(earlier.calls.end(), later.calls.begin(), later.calls.end());
}

void join_leading_instructions(Messages& messages) {
  const auto end = std::ranges::find_if_not(messages, instructs);
  if (end - messages.begin() < 2) return;
  for (auto later = messages.begin() + 1; later != end; ++later) merge_into(messages.front(), std::move(*later));
  messages.erase(messages.begin() + 1, end);
}

void describe_tools_in_text(const CallSyntax& syntax, Conversation& conversation) {
  std::string text = "You can call these tools:\n";
  for (const Tool& tool : std::exchange(conversation.tools, {})) {
    text += write_spaced_json(describe_tool(tool)["function"]) + "\n";
  }
  text += fmt::format("\nTo call a tool, write exactly this, with its name and your arguments:\n{}{}{}\n",
                      syntax.group_open, syntax.write("tool_name", {{"argument", "value"}}), syntax.group_close);
  text += "The result will come in the next message.";
  Messages& messages = conversation.messages;
  if (messages.empty() || !instructs(messages.front())) messages.insert(messages.begin(), {Role::system});
  append_apart(messages.front().text, kParagraph, text);
}

// Gives each result the name of its call, and turns into text those that the template cannot show.
Messages with_results_matched(const TemplateTraits& traits, Messages messages) {
  Messages out;
  std::vector<ToolCall> open_calls;
  bool after_result_in_text = false;
  for (Message& message : messages) {
    if (message.role != Role::tool) open_calls = message.calls;
    if (message.role == Role::tool && traits.shows_calls && !open_calls.empty()) {
      auto call = std::ranges::find(open_calls, message.call_id, &ToolCall::id);
      if (call == open_calls.end()) call = open_calls.begin();
      message.call_id = call->id;
      message.name = call->name;
      open_calls.erase(call);
    } else if (message.role == Role::tool) {
      const std::string text = fmt::format("<tool_response>\n{}\n</tool_response>", message.text);
      if (!std::exchange(after_result_in_text, true)) out.push_back({Role::user});
      append_apart(out.back().text, "\n", text);
      continue;
    }
    after_result_in_text = false;
    out.push_back(std::move(message));
  }
  return out;
}

void fit_calls(const TemplateTraits& traits, Message& message) {
  if (message.calls.empty()) return;
  if (!traits.has_text_beside_calls) append_apart(message.reasoning, kParagraph, std::exchange(message.text, {}));
  if (traits.shows_calls) return;
  for (const ToolCall& call : std::exchange(message.calls, {})) {
    append_apart(message.text, "\n", traits.syntax.calls->write(call.name, arguments_of(call)));
  }
}

// Each call becomes a turn of its own, followed by its result.
Messages with_single_calls(Messages messages) {
  Messages out;
  std::vector<ToolCall> waiting;
  const auto open_turn = [&](const ToolCall& call) {
    if (out.back().role != Role::assistant || !out.back().calls.empty()) out.push_back({Role::assistant});
    out.back().calls = {call};
  };
  for (Message& message : messages) {
    if (message.role == Role::tool) {
      const auto call = std::ranges::find(waiting, message.call_id, &ToolCall::id);
      open_turn(*call);
      waiting.erase(call);
    } else {
      std::ranges::for_each(waiting, open_turn);
      waiting = std::exchange(message.calls, {});
    }
    out.push_back(std::move(message));
  }
  std::ranges::for_each(waiting, open_turn);
  return out;
}

void fit_role(const TemplateTraits& traits, Message& message, bool is_first) {
  if (message.role == Role::developer && !traits.has_developer) message.role = Role::system;
  if (instructs(message) && !(is_first ? traits.has_system : traits.has_late_system)) message.role = Role::user;
}

// Such templates count only users' messages and answers, and take no empty answer.
Messages alternating(Messages messages) {
  Messages out;
  bool user_spoke_last = false;
  for (Message& message : messages) {
    const bool is_turn = message.role == Role::user || message.role == Role::assistant;
    if (is_turn && !out.empty() && out.back().role == message.role) {
      merge_into(out.back(), std::move(message));
      user_spoke_last |= !out.back().calls.empty();
      continue;
    }
    if (message.role == Role::user && user_spoke_last) out.push_back({Role::assistant});
    if (message.role == Role::assistant && !user_spoke_last) out.push_back({Role::user});
    if (is_turn) user_spoke_last = message.role == Role::user || !message.calls.empty();
    out.push_back(std::move(message));
  }
  for (Message& message : out) {
    if (message.role == Role::assistant && message.calls.empty() && message.text.empty()) message.text = " ";
  }
  return out;
}

}  // namespace

Conversation repaired_for(const TemplateTraits& traits, Conversation conversation) {
  Messages& messages = conversation.messages;
  drop_billing_header(messages);
  join_leading_instructions(messages);
  if (!conversation.tools.empty() && !traits.shows_tools) describe_tools_in_text(*traits.syntax.calls, conversation);
  messages = with_results_matched(traits, std::move(messages));
  for (Message& message : messages) {
    fit_calls(traits, message);
    fit_role(traits, message, &message == &messages.front());
  }
  if (!traits.has_parallel_calls) messages = with_single_calls(std::move(messages));
  if (messages.empty() || (traits.needs_user && std::ranges::count(messages, Role::user, &Message::role) == 0)) {
    messages.insert(std::ranges::find_if_not(messages, instructs), {Role::user});
  }
  if (traits.needs_alternation) messages = alternating(std::move(messages));
  return conversation;
}

}  // namespace samovar
