// A position in a text that may still grow, for streaming parsers. Every read or peek that reaches the end of the text
// sets `reached_end`. A parser can therefore work as if the text were complete: if the flag stays clear, more text
// would not have changed its result. Copy a cursor to look ahead.
#pragma once

#include <span>
#include <string_view>

#include "base/strings.h"

namespace samovar {

class Cursor {
 public:
  Cursor(std::string_view text, bool& reached_end) : rest_(text), reached_end_(&reached_end) {}

  // The text between an earlier cursor and this one.
  std::string_view since(const Cursor& earlier) const {
    return earlier.rest_.substr(0, earlier.rest_.size() - rest_.size());
  }

  // The next bytes, or fewer at the end.
  std::string_view peek(size_t size) const {
    if (rest_.size() < size) *reached_end_ = true;
    return rest_.substr(0, size);
  }

  bool at_end() const { return peek(1).empty(); }
  bool sees_one_of(std::string_view bytes) const { return !at_end() && contains(bytes, peek(1)); }

  bool sees(std::string_view text) const {
    if (rest_.size() < text.size() && text.starts_with(rest_)) *reached_end_ = true;
    return !text.empty() && rest_.starts_with(text);
  }

  std::string_view skip(size_t size) {
    const std::string_view skipped = peek(size);
    rest_.remove_prefix(skipped.size());
    return skipped;
  }

  bool take(std::string_view text) { return sees(text) && !skip(text.size()).empty(); }
  std::string_view take_until(std::string_view end) { return skip(rest_.find(end)); }

  std::string_view take_until_one_of(std::string_view bytes, size_t longest = std::string_view::npos) {
    return skip(std::min(rest_.substr(0, longest).find_first_of(bytes), longest));
  }

  Cursor after_space() const { return {trimmed_start(rest_), *reached_end_}; }

  // These two skip white space before the word, but consume nothing if the word is not there.
  bool take_word(std::string_view word) { return !take_longest({&word, 1}).empty(); }

  std::string_view take_longest(std::span<const std::string_view> words) {
    Cursor next = after_space();
    std::string_view longest;
    for (const std::string_view word : words) {
      if (next.sees(word) && word.size() > longest.size()) longest = word;
    }
    if (next.take(longest)) *this = next;
    return longest;
  }

 private:
  std::string_view rest_;
  bool* reached_end_;
};

}  // namespace samovar
