// llama.cpp's notation for grammars.
#pragma once

#include <string_view>

#include "text/grammar/grammar.h"

namespace samovar {

// Returns the rule named root. An error gives its line and column.
RuleId add_gbnf(Grammar& grammar, std::string_view source);

}  // namespace samovar
