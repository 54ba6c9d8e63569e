// Python's two kinds of format string. A field that is not understood is refused.
#pragma once

#include "text/jinja/value.h"

namespace samovar::jinja {

// pattern % values, where `values` is a tuple, a dict or one value.
Text format_with_percent(const Text& pattern, const Value& values);

// pattern.format(arguments)
Text format_with_braces(const Text& pattern, const Arguments& arguments);

// Rounds toward zero.
int64_t whole_part(double value);

}  // namespace samovar::jinja
