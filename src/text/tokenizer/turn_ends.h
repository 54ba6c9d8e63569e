// Tokens that end a reply whether or not the model's files say so. Many files name only the end of a document.
#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

bool is_turn_end_name(std::string_view name);

std::vector<TokenId> well_known_turn_ends(const Vocabulary& vocabulary);

}  // namespace samovar
