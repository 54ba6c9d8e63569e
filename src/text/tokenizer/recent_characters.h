// Hugging Face's patterns know Unicode 16. The oldest PCRE2 that samovar supports knows Unicode 14, and would split
// text differently around the letters and emoji that have been added since.
#pragma once

#include <optional>

namespace samovar {

// For a character that Unicode 15 or 16 added or reclassified: a nearby older one of the same general category and
// the same length in UTF-8.
std::optional<char32_t> older_look_alike(char32_t code);

}  // namespace samovar
