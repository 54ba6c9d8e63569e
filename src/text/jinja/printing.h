// Converts values to text, as Python's str, repr and json.dumps do. An escape sequence keeps the Origin of the
// character that it replaces.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace samovar::jinja {

// Append str(value) and repr(value) to `out`. The str of an undefined value is empty.
void print(const Value& value, Text& out);
void print_repr(const Value& value, Text& out);

// Python's str. A string, or markup, is returned unchanged.
Value to_string(const Value& value);

// The options of json.dumps. `after_item` and `after_key` are its two separators.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text after_item;
  Text after_key;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace samovar::jinja
