// The values of JSON Schema's `format` keyword that are enforced, each as a regular expression.
#pragma once

#include <optional>
#include <string>

#include "text/grammar/regex.h"

namespace samovar {

struct StringFormat {
  Regex regex;
  uint32_t longest = kUnbounded;  // in characters
};

// Returns nullopt for a format that is not enforced. JSON Schema treats such a format as an annotation.
std::optional<StringFormat> format_named(const std::string& name);

}  // namespace samovar
