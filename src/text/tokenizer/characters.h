// Unicode helpers that several stages of the tokenizer share. They accept any bytes, including invalid UTF-8.
#pragma once

#include <string_view>

namespace samovar {

// Unicode's White_Space property.
bool is_space(char32_t code);

// The bytes of the last character. Empty for an empty text.
std::string_view last_character(std::string_view text);

// The bytes of the first extended grapheme cluster. `text` must not be empty.
std::string_view first_grapheme(std::string_view text);

// The length in bytes of the white space at the start, or at the end, of `text`.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

}  // namespace samovar
