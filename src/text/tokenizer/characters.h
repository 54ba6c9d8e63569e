// Questions about characters that several stages of a tokenizer ask. The text may be any bytes.
#pragma once

#include <string_view>

namespace samovar {

// Unicode's White_Space property.
bool is_space(char32_t code);

// The bytes of the last character. Empty for an empty text.
std::string_view last_character(std::string_view text);

// The bytes of the first extended grapheme cluster. `text` must not be empty.
std::string_view first_grapheme(std::string_view text);

// In bytes.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

}  // namespace samovar
