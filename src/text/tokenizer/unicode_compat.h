// Makes PCRE2 classify characters as Hugging Face's regexes do. Those use Unicode 16, while the oldest PCRE2 that
// samovar supports uses Unicode 14, and would split text differently around newer letters and emoji.
#pragma once

#include <optional>

namespace samovar {

// For a character that Unicode 15 or 16 added or reclassified, returns a nearby Unicode 14 character with the same
// general category and the same length in UTF-8. Returns nullopt for any other character.
std::optional<char32_t> unicode14_substitute(char32_t code);

}  // namespace samovar
