#include "text/chat/repairs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/strings.h"
#include "text/chat/picture_rendering.h"
#include "text/chat/template_input.h"
#include "text/chat/tool_instructions.h"

namespace samovar {
namespace {

using Messages = std::vector<Message>;

constexpr std::string_view kParagraph = "\n\n";
constexpr std::string_view kEscape = "\uFDD1\uFDD2";  // noncharacters, so real text lacks them
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";

void drop_billing_header(Messages& messages) {
  if (messages.empty() || !instructs(messages.front())) return;
  std::string& text = messages.front().content.flatten();
  if (!text.starts_with(kBillingHeader)) return;
  text = without_billing_header(text);
  if (text.empty() && messages.front().loaded_tools.empty()) messages.erase(messages.begin());
}

void merge_into(Message& earlier, Message later) {
  append_with_separator(earlier.content.flatten(), kParagraph, later.content.text());
  append_with_separator(earlier.reasoning, kParagraph, later.reasoning);
  earlier.calls.insert(earlier.calls.end(), later.calls.begin(), later.calls.end());
  std::ranges::move(later.loaded_tools, std::back_inserter(earlier.loaded_tools));
}

void join_leading_instructions(Messages& messages) {
  const auto end = std::ranges::find_if_not(messages, instructs);
  if (end - messages.begin() < 2) return;
  for (auto later = messages.begin() + 1; later != end; ++later) merge_into(messages.front(), std::move(*later));
  messages.erase(messages.begin() + 1, end);
}

Messages with_answers_joined(Messages messages) {
  Messages out;
  for (Message& message : messages) {
    const bool follows_answer = message.role == Role::assistant && !out.empty() && out.back().role == Role::assistant;
    if (follows_answer) {
      merge_into(out.back(), std::move(message));
    } else {
      out.push_back(std::move(message));
    }
  }
  return out;
}

// Moves reasoning from the start of an answer's text to Message::reasoning. A client that received it inline sends it
// back inline, but templates with channels, such as gpt-oss's, refuse their markers in a text.
void extract_inline_reasoning(const ReasoningSyntax& syntax, Message& message) {
  if (syntax.ignored.empty() || message.role != Role::assistant) return;
  std::string& text = message.content.flatten();
  if (!text.starts_with(syntax.open)) return;
  const size_t end = std::min(text.find(syntax.close), text.size());
  append_with_separator(message.reasoning, kParagraph, text.substr(syntax.open.size(), end - syntax.open.size()));
  text.erase(0, end + syntax.close.size());
}

// Templates cut an answer at a reasoning marker, or refuse it. So a marker that the text merely mentions is escaped by
// inserting kEscape after its first byte. without_escapes() undoes that in the rendered prompt.
void escape_markers(const ReasoningSyntax& syntax, Message& message) {
  if (message.role != Role::assistant) return;
  const auto escape_from = [&](std::string& text, size_t start) {
    for (const std::string_view marker : {syntax.open, syntax.close, syntax.answer_open}) {
      if (marker.empty()) continue;
      std::string escaped;
      size_t done = 0;
      for (size_t at = text.find(marker, start); at != std::string::npos; at = text.find(marker, done)) {
        escaped.append(text, done, at + 1 - done).append(kEscape);
        done = at + 1;
      }
      text.replace(0, done, escaped);
    }
  };
  std::string& answer = message.content.flatten();
  const size_t close = trimmed_start(answer).starts_with(syntax.open) ? answer.find(syntax.close) : 0;
  escape_from(answer, close == 0 || close == std::string::npos ? 0 : close + 1);
  escape_from(message.reasoning, 0);
}

// Most templates show no ids, so only their order tells which result answers which call.
void sort_results(Messages& messages) {
  for (auto caller = messages.begin(); caller != messages.end(); ++caller) {
    if (caller->calls.size() < 2) continue;
    std::map<std::string_view, size_t> places;
    for (const ToolCall& call : caller->calls) places.emplace(call.id, places.size());
    const auto end = std::find_if(caller + 1, messages.end(), [](const Message& m) { return m.role != Role::tool; });
    if (!std::all_of(caller + 1, end, [&](const Message& result) { return places.contains(result.call_id); })) continue;
    std::ranges::stable_sort(caller + 1, end, {}, [&](const Message& result) { return places.at(result.call_id); });
  }
}

// Gives each tool result the name of its call. A result that the template cannot show becomes a user message.
Messages with_results_matched(const TemplateTraits& traits, Messages messages) {
  Messages out;
  std::vector<ToolCall> open_calls;
  bool after_result_in_text = false;
  for (Message& message : messages) {
    if (message.role != Role::tool) open_calls = message.calls;
    if (message.role == Role::tool && traits.shows_results && !open_calls.empty()) {
      auto call = std::ranges::find(open_calls, message.call_id, &ToolCall::id);
      if (call == open_calls.end()) call = open_calls.begin();
      message.call_id = call->id;
      message.name = call->name;
      open_calls.erase(call);
    } else if (message.role == Role::tool) {
      const std::string text = fmt::format("<tool_response>\n{}\n</tool_response>", message.content.text());
      if (!std::exchange(after_result_in_text, true)) out.push_back({Role::user});
      append_with_separator(out.back().content.flatten(), "\n", text);
      continue;
    }
    after_result_in_text = false;
    out.push_back(std::move(message));
  }
  return out;
}

// Moves text that the template would drop from a message with calls, and writes the calls as text if the template
// cannot show them. `result` is the next message, if that is a tool result. The text can become reasoning only in the
// open turn, because templates drop the reasoning of earlier turns.
void fit_calls(const TemplateTraits& traits, Message& message, Message* result, bool is_in_open_turn) {
  if (message.calls.empty()) return;
  if (!traits.has_text_beside_calls && is_in_open_turn) {
    append_with_separator(message.reasoning, kParagraph, std::exchange(message.content, {}).text());
  }
  const bool would_lose_text =
      (traits.drops_text_beside_calls || !traits.has_text_beside_calls) && !trimmed(message.content.flatten()).empty();
  if (would_lose_text && result != nullptr) {
    // A separate assistant turn would lead the model to stop between its text and its call.
    result->content.flatten().insert(
        0, fmt::format("<before_call>\n{}\n</before_call>\n", std::exchange(message.content, {}).text()));
  } else if (would_lose_text || !traits.shows_calls) {
    const CallSyntax& syntax = *traits.syntax.calls;
    std::string calls;
    for (const ToolCall& call : std::exchange(message.calls, {})) {
      append_with_separator(calls, syntax.separator, syntax.write(call.name, arguments_of(call)));
    }
    append_with_separator(message.content.flatten(), "\n",
                          fmt::format("{}{}{}", syntax.group_open, calls, syntax.group_close));
  }
}

// For templates without parallel calls: each call becomes a turn of its own, followed by its result.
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

void fit_role(const TemplateTraits& traits, Message& message, bool may_instruct) {
  if (message.role == Role::developer && !traits.has_developer) message.role = Role::system;
  if (instructs(message) && !may_instruct) message.role = Role::user;
}

// For templates that demand alternating roles. These count only user messages and answers, and refuse an empty answer.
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
    if (message.role == Role::assistant && message.calls.empty() && message.content.empty()) message.content = " ";
  }
  return out;
}

MarkedText without_escapes(MarkedText prompt) {
  if (!contains(prompt.text, kEscape)) return prompt;
  std::string text;
  size_t done = 0;
  const auto copy_until = [&](size_t end) {
    for (std::string_view rest = std::string_view(prompt.text).substr(done, end - done); !rest.empty();) {
      const std::string_view plain = rest.substr(0, rest.find(kEscape));
      text += plain;
      rest.remove_prefix(std::min(plain.size() + kEscape.size(), rest.size()));
    }
    done = end;
    return text.size();
  };
  for (ByteRange& range : prompt.from_messages) range = {copy_until(range.begin), copy_until(range.end)};
  copy_until(prompt.text.size());
  std::erase_if(prompt.from_messages, [](ByteRange range) { return range.begin == range.end; });
  return {std::move(text), std::move(prompt.from_messages)};
}

Conversation repaired_for(const TemplateTraits& traits, Conversation conversation) {
  Messages& messages = conversation.messages;
  drop_billing_header(messages);
  join_leading_instructions(messages);
  add_tool_instructions(traits, conversation);
  if (traits.needs_alternation) messages = with_answers_joined(std::move(messages));
  sort_results(messages);
  messages = with_results_matched(traits, std::move(messages));
  size_t open_turn = messages.size();  // the calls and results at the end
  while (open_turn > 0 && (messages[open_turn - 1].role == Role::tool || !messages[open_turn - 1].calls.empty()))
    --open_turn;
  const bool has_system = traits.has_system && (traits.has_system_before_results || open_turn == messages.size());
  for (size_t i = 0; i < messages.size(); ++i) {
    const bool is_answered = i + 1 < messages.size() && messages[i + 1].role == Role::tool;
    extract_inline_reasoning(*traits.syntax.reasoning, messages[i]);
    escape_markers(*traits.syntax.reasoning, messages[i]);
    fit_calls(traits, messages[i], is_answered ? &messages[i + 1] : nullptr, i >= open_turn);
    fit_role(traits, messages[i], i == 0 ? has_system : traits.has_late_system);
  }
  if (!traits.has_parallel_calls) messages = with_single_calls(std::move(messages));
  if (messages.empty() || (traits.needs_user && std::ranges::count(messages, Role::user, &Message::role) == 0)) {
    messages.insert(std::ranges::find_if_not(messages, instructs), {Role::user});
  }
  if (traits.needs_alternation) messages = alternating(std::move(messages));
  return conversation;
}

}  // namespace

std::string_view without_billing_header(std::string_view text) {
  if (!text.starts_with(kBillingHeader)) return text;
  return trimmed_start(text.substr(std::min(text.find('\n'), text.size())));
}

MarkedText render_repaired(const ChatTemplate& chat_template, const TemplateTraits& traits,
                           const Conversation& conversation) {
  return without_escapes(render_with_pictures(chat_template, traits, repaired_for(traits, conversation)));
}

}  // namespace samovar
