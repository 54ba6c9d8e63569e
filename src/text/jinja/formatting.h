// Python's string formatting: the % operator and str.format. An unsupported format specification is an error.
#pragma once

#include "text/jinja/value.h"

namespace samovar::jinja {

// pattern % values, where `values` is a tuple, a dict or one value.
Text format_with_percent(const Text& pattern, const Value& values);

// pattern.format(arguments)
Text format_with_braces(const Text& pattern, const Arguments& arguments);

// Rounds toward zero. Throws if the result does not fit in 64 bits.
int64_t truncate_to_integer(double value);

}  // namespace samovar::jinja
