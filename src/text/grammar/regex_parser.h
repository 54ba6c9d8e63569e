// A recursive-descent parser from the text of a regular expression to its AST.
#pragma once

#include <string_view>

#include "text/grammar/regex.h"

namespace samovar {

// Returns the pattern as written: unlike Regex::parse(), it keeps the anchors and adds nothing for an unanchored match.
// Throws on a syntax error, with its column.
Regex parse_regex_ast(std::string_view pattern, Regex::Mode mode);

}  // namespace samovar
