#include "text/chat/prompter.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "text/chat/repairs.h"
#include "text/chat/template_input.h"
#include "text/tokenizer/message_marks.h"

namespace samovar {
namespace {

constexpr std::string_view kSentinel = "\uFDD0next\uFDD0";  // U+FDD0 is a noncharacter, so real text lacks it

bool template_ends_with(const MarkedText& prompt, std::string_view marker) {
  const size_t own_text = prompt.from_messages.empty() ? 0 : prompt.from_messages.back().end;
  return trimmed(std::string_view(prompt.text).substr(own_text)).ends_with(marker);
}

// Removes and returns the assistant's last message if it is to be continued. Otherwise returns an empty message.
Message take_continued_message(Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  if (!conversation.continues_last_message()) return {};
  Message continued = std::move(messages.back());
  messages.pop_back();
  if (!continued.loaded_tools.empty())
    messages.push_back({.role = Role::system, .loaded_tools = continued.loaded_tools});
  return continued;
}

// Finds the texts of messages in a prompt, in order. It searches only the ranges that are marked as from messages.
class TextFinder {
 public:
  TextFinder(const MarkedText& prompt, const PictureSet& pictures) : prompt_(prompt), pictures_(pictures) {}

  size_t end() const { return end_; }

  bool skip_past(const Message& message) {
    const std::string whole = message.content.text();
    std::string_view text = whole;
    bool found = false;
    for (const PictureSet::Mark& mark : pictures_.marks_in(whole)) {
      found |= skip_past_mark(part_of(whole, mark.range));
      text = part_of(whole, {mark.range.end, whole.size()});
    }
    text = trimmed(text);
    const std::string quoted = write_json(text);
    found |= skip_past(text) || skip_past(std::string_view(quoted).substr(1, quoted.size() - 2)) ||
             (contains(text, "\n") && skip_past(trimmed(text.substr(text.find('\n')))));  // a repair may cut one line
    for (const ToolCall& call : message.calls) found |= skip_past(call.name);
    return found;
  }

 private:
  static constexpr size_t kRangesAhead = 10'000;  // tools' schemas lie between messages, in many short ranges
  static constexpr size_t kMaxSearchedBytes = 100'000'000;

  bool skip_past_mark(std::string_view mark) {
    const size_t at = searched_ < kMaxSearchedBytes ? prompt_.text.find(mark, end_) : std::string::npos;
    searched_ += std::min(at, prompt_.text.size()) - end_;
    if (at == std::string::npos) return false;
    end_ = at + mark.size();
    const std::vector<ByteRange>& ranges = prompt_.from_messages;
    next_range_ = std::ranges::upper_bound(ranges, end_, {}, &ByteRange::end) - ranges.begin();
    return true;
  }

  // A match must lie between line ends or quotes, because a short text may also be a word in a tool's description.
  bool skip_past(std::string_view text) {
    const size_t last_range = std::min(next_range_ + kRangesAhead, prompt_.from_messages.size());
    for (size_t i = next_range_; i < last_range && !text.empty() && searched_ < kMaxSearchedBytes; ++i) {
      const ByteRange range{std::max(prompt_.from_messages[i].begin, end_), prompt_.from_messages[i].end};
      std::string_view rest = std::string_view(prompt_.text).substr(range.begin, range.end - range.begin);
      searched_ += rest.size() + 1;
      for (rest = trimmed_start(rest); !rest.empty() && searched_ < kMaxSearchedBytes;) {
        const size_t equal = std::ranges::mismatch(text, rest).in1 - text.begin();
        searched_ += equal;
        if (equal == text.size() && contains(" \t\r\n\"\\", rest.substr(equal, 1))) {
          next_range_ = i;
          end_ = range.end - rest.size() + equal;
          return true;
        }
        rest = trimmed_start(rest.substr(std::min(rest.find_first_of("\n\""), rest.size() - 1) + 1));
      }
    }
    return false;
  }

  const MarkedText& prompt_;
  const PictureSet& pictures_;
  size_t next_range_ = 0;
  size_t end_ = 0;
  size_t searched_ = 0;
};

}  // namespace

Prompter::Prompter(ChatTemplate chat_template, std::string picture_placeholder)
    : template_(std::move(chat_template)), traits_(TemplateTraits::of(template_)) {
  traits_.picture_placeholder = std::move(picture_placeholder);
}

MarkedText Prompter::render_history(const Conversation& conversation) const {
  if (conversation.tools.empty() || !traits_.shows_tools) return render_repaired(template_, traits_, conversation);
  try {
    MarkedText text = render_repaired(template_, traits_, conversation);
    // Check that the tools are there. SmolLM3's template omits them if the system prompt has a certain word.
    const std::string& name = conversation.tools.back().name;
    if (contains(text.text, name) || contains(text.text, write_json(name))) return text;
  } catch (const Error&) {
    // A template that writes schemas in its own notation can fail on a schema that its author did not expect.
    log_debug("The chat template refuses a conversation with tools.");
  }
  TemplateTraits traits = traits_;
  traits.shows_tools = false;
  MarkedText text = render_repaired(template_, traits, conversation);
  log_info(
      "The chat template fails on a tool's schema or leaves it out, so the tools are listed in the system prompt as "
      "JSON.");
  return text;
}

void Prompter::continue_from(const Message& continued, ChatPrompt& prompt) const {
  const ReasoningSyntax& syntax = *traits_.syntax.reasoning;
  std::string_view thought = continued.reasoning;
  const std::string text = continued.content.text();
  std::string_view answer = text;
  bool thinks = traits_.reasons && !prompt.reasoning_is_over && !thought.empty();
  if (traits_.reasons && answer.starts_with(syntax.open) && !contains(answer, syntax.close)) {
    thought = std::exchange(answer, {}).substr(syntax.open.size());
    thinks = true;
  }
  if (thinks && prompt.start == ReplyStart::fresh) {
    prompt.text.text += syntax.open;
    prompt.start = ReplyStart::in_reasoning;
  }
  if (thinks) append_text(prompt.text, thought, true);
  if (answer.empty()) return;
  if (prompt.start == ReplyStart::in_reasoning) prompt.text.text.append(syntax.close).append(syntax.after_close);
  prompt.text.text += syntax.answer_open;
  append_text(prompt.text, answer, true);
  prompt.start = ReplyStart::in_answer;
  prompt.reasoning_is_over = true;
  prompt.answer_prefix = answer;
}

ChatPrompt Prompter::open_reply(MarkedText history) const {
  ChatPrompt prompt{std::move(history)};
  const ReasoningSyntax& syntax = *traits_.syntax.reasoning;
  if (template_ends_with(prompt.text, syntax.open)) prompt.start = ReplyStart::in_reasoning;
  prompt.reasoning_is_over = traits_.reasons && template_ends_with(prompt.text, syntax.close);
  return prompt;
}

ChatPrompt Prompter::render(Conversation conversation) const {
  const Message continued = take_continued_message(conversation);
  ChatPrompt prompt = open_reply(render_history(conversation));
  continue_from(continued, prompt);
  return prompt;
}

// Renders the history twice, alone and with the messages that follow it. A sentinel at the end of the history's last
// message shows where to splice the two.
ChatPrompt Prompter::render_keeping_history(const Conversation& conversation, const Json& history_variables) const {
  Conversation marked = conversation;
  std::vector<Message>& messages = marked.messages;
  const auto last = std::find_if(messages.rbegin(), messages.rend(), [](const Message& message) {
    return message.role != Role::user && !instructs(message);
  });
  if (last == messages.rbegin() || last == messages.rend()) return render(conversation);
  std::string& last_text = last->content.flatten();
  last_text.insert(trimmed_end(last_text).size(), kSentinel);
  const MarkedText whole = render_history(marked);
  messages.erase(last.base(), messages.end());
  marked.variables = history_variables;
  marked.last_turn = LastTurn::closed;
  const MarkedText history = render_history(marked);

  const size_t history_end = history.text.rfind(kSentinel);
  const size_t mark = whole.text.find(kSentinel);
  if (history_end == std::string::npos || mark == std::string::npos || mark != whole.text.rfind(kSentinel))
    return render(conversation);
  MarkedText joined;
  append_part(joined, history, {0, history_end});
  append_part(joined, whole, {mark + kSentinel.size(), whole.text.size()});
  return open_reply(std::move(joined));
}

MarkedText Prompter::render_next_turn(Conversation conversation, Message reply) const {
  const Message continued = take_continued_message(conversation);
  reply.content.flatten().insert(0, continued.content.text());
  reply.reasoning.insert(0, continued.reasoning);
  std::vector<Message>& messages = conversation.messages;
  messages.push_back(reply);
  if (reply.calls.empty()) messages.push_back({Role::user, std::string(kSentinel)});
  for (const ToolCall& call : reply.calls) {
    messages.push_back({.role = Role::tool, .content = std::string(kSentinel), .call_id = call.id});
  }
  const MarkedText next = render_history(conversation);
  MarkedText known;
  append_part(known, next, {0, std::min(next.text.find(kSentinel), next.text.size())});
  return known;
}

std::vector<size_t> find_message_ends(const MarkedText& prompt, const Conversation& conversation) {
  const std::vector<Message>& messages = conversation.messages;
  TextFinder finder(prompt, conversation.pictures);
  // Some templates move the system prompt into the last user message. Skipping to it would skip all messages between.
  TextFinder trial = finder;
  const bool first_is_moved = messages.size() > 1 && trial.skip_past(messages[0]) && !trial.skip_past(messages[1]) &&
                              TextFinder(finder).skip_past(messages[1]);
  std::vector<size_t> ends;
  for (const Message& message : messages) {
    if (!ends.empty() || !first_is_moved) finder.skip_past(message);
    ends.push_back(finder.end());
  }
  return ends;
}

}  // namespace samovar
