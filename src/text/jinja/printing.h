// Values as text: Python's str, repr and json.dumps. An escape sequence has the origin of the character it stands for.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace samovar::jinja {

void print(const Value& value, Text& out);
void print_repr(const Value& value, Text& out);

// A string stays as it is, and anything else is printed.
Value to_string(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text after_item;
  Text after_key;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace samovar::jinja
