// Well-known end-of-turn (EOT) tokens, recognized by name. They end generation even if the model's files do not list
// them, because many files declare only the end-of-document token as EOS.
#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace samovar {

bool is_eot_name(std::string_view name);

std::vector<TokenId> well_known_eot_tokens(const Vocabulary& vocabulary);

}  // namespace samovar
