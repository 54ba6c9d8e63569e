// Treats a UTF-8 string as Python treats a str: character classes, case conversion, and indexing by code point. An
// invalid UTF-8 sequence counts as one character and passes through unchanged.
#pragma once

#include <cstddef>
#include <string_view>

#include "text/jinja/text.h"

namespace samovar::jinja {

// A code point and its byte range in the string.
struct Character {
  char32_t code;
  size_t begin;
  size_t end;
};

// The character that starts, or ends, at byte `offset`. It must be inside `bytes`, or above 0 for character_before.
Character character_at(std::string_view bytes, size_t offset);
Character character_before(std::string_view bytes, size_t offset);

template <class Visit>
void for_each_character(std::string_view bytes, Visit visit) {
  Budget::spend(1 + bytes.size() / 4);
  for (size_t at = 0; at < bytes.size();) {
    const Character character = character_at(bytes, at);
    visit(character);
    at = character.end;
  }
}

size_t count_characters(std::string_view bytes);

// The byte offset of the character at `index`, or bytes.size() if the string is shorter.
size_t offset_of_character(std::string_view bytes, size_t index);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_letter_or_number(char32_t code);
bool is_printable(char32_t code);

enum class Casing {
  lower,
  upper,
  capitalized,
  title,        // str.title: a word is a run of cased letters
  title_words,  // the title filter: a word starts after a space, a hyphen or an opening bracket
};

Text with_casing(const Text& text, Casing casing);

// str.islower and str.isupper: there is at least one cased letter, and all cased letters have that case.
bool is_all_lower(std::string_view bytes);
bool is_all_upper(std::string_view bytes);

}  // namespace samovar::jinja
