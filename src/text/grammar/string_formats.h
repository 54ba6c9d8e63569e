// The values of JSON Schema's `format` that a grammar enforces.
#pragma once

#include <optional>
#include <string>

#include "text/grammar/regex.h"

namespace samovar {

struct StringFormat {
  Regex regex;
  uint32_t longest = kUnbounded;  // in characters
};

// Nothing for any other format, which is an annotation, as JSON Schema says.
std::optional<StringFormat> format_named(const std::string& name);

}  // namespace samovar
