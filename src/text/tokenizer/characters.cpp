#include "text/tokenizer/characters.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/utf8.h"

namespace samovar {

bool is_space(char32_t code) {
  constexpr std::u32string_view kSingles = U" \x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000";
  return (code >= '\t' && code <= '\r') || (code >= 0x2000 && code <= 0x200A) || kSingles.find(code) != kSingles.npos;
}

std::string_view last_character(std::string_view text) {
  for (size_t size = std::min<size_t>(text.size(), 4); size > 0; --size) {
    const std::string_view tail = text.substr(text.size() - size);
    if (first_character(tail).size == size) return tail;
  }
  return {};
}

std::string_view first_grapheme(std::string_view text) {
  utf8proc_int32_t state = 0;
  Utf8Character last = first_character(text);
  size_t size = last.size;
  while (size < text.size()) {
    const Utf8Character next = first_character(text.substr(size));
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) break;
    size += next.size;
    last = next;
  }
  return text.substr(0, size);
}

size_t leading_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(first_character(rest).code)) rest.remove_prefix(first_character(rest).size);
  return text.size() - rest.size();
}

size_t trailing_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(first_character(last_character(rest)).code)) {
    rest.remove_suffix(last_character(rest).size());
  }
  return text.size() - rest.size();
}

}  // namespace samovar
