// From the text of a pattern to its tree.
#pragma once

#include <string_view>

#include "text/grammar/regex.h"

namespace samovar {

// The tree has the pattern's anchors, and nothing around it. An error gives its column.
Regex read_regex(std::string_view pattern, Regex::Use use);

}  // namespace samovar
