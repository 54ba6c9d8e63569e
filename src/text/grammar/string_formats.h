// The values of JSON Schema's `format` that a grammar enforces.
#pragma once

#include <optional>
#include <string>

#include "text/grammar/regex.h"

namespace samovar {

// Nothing for any other format, which is an annotation, as JSON Schema says.
std::optional<Regex> regex_of_format(const std::string& format);

}  // namespace samovar
