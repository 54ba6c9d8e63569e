// Parses GBNF, llama.cpp's notation for grammars, into the rules of a Grammar.
#pragma once

#include <string_view>

#include "text/grammar/grammar.h"

namespace samovar {

// Returns the rule named `root`. Throws on a syntax error, with its line and column.
RuleId add_gbnf(Grammar& grammar, std::string_view source);

}  // namespace samovar
