#include "text/reply/call_markup.h"

#include <algorithm>

#include "text/reply/declared_tool.h"

namespace samovar {
namespace {

std::vector<std::string_view> words_of(std::initializer_list<std::string_view> markers) {
  std::vector<std::string_view> words;
  for (std::string_view marker : markers) {
    for (marker = trimmed(marker); !marker.empty(); marker = trimmed_start(marker.substr(words.back().size()))) {
      words.push_back(marker.substr(0, marker.find_first_of(" \n<", 1)));
    }
  }
  return words;
}

}  // namespace

CallMarkup::CallMarkup(const ReplySyntax& reply)
    : syntax(reply.calls),
      openers(words_of({syntax->open})),
      header(words_of({syntax->arguments_open})),
      call_closers(words_of({syntax->close, syntax->group_close})),
      value_close(syntax->notation.quote) {
  for (const auto* triggers : {&syntax->triggers, &syntax->weak_triggers}) {
    for (const std::string_view trigger : *triggers) {
      if (!contains(trigger, "{")) openers.push_back(trimmed(trigger));
    }
  }
  // Closers that are not tags also occur in prose.
  std::erase_if(call_closers, [](std::string_view word) { return !word.starts_with('<'); });
  if (const auto& tags = syntax->notation.tags) {
    const std::vector<std::string_view> after_key = words_of({tags->key_close});
    key_open = tags->key_open;
    key_close = after_key.front();
    if (after_key.size() > 1) value_open = after_key.back();
    value_close = trimmed(tags->value_close);
  }
  all_closers = call_closers;
  for (const std::string_view word : {value_close, reply.reasoning->close, syntax->turn_end}) {
    if (!word.empty()) all_closers.push_back(word);
  }
  if (key_close.starts_with("</")) all_closers.push_back(key_close);
}

Closers CallMarkup::take_closers(Cursor& in, size_t most) const {
  Closers run;
  for (bool value_came_late = false; run.count < most; ++run.count) {
    const std::string_view word = in.take_longest(all_closers);
    if (word.empty()) {
      run.continues_after_close |= value_came_late && in.after_space().sees(key_open);
      break;
    }
    if (word == value_close) {
      run.closes_value = true;
      value_came_late = run.closes_call;
    } else if (std::ranges::count(call_closers, word) > 0) {
      run.closes_call = true;
      run.has_innermost |= word == call_closers.front();
      run.has_outermost |= word == call_closers.back();
      run.continues_after_close |= value_came_late && word == call_closers.front();
    }
  }
  return run;
}

std::string_view CallMarkup::take_name(Cursor& in) {
  in = in.after_space();
  return in.take_until_one_of(" \t\r\n<>[]{}()\"'`,=", kLongestName);
}

}  // namespace samovar
