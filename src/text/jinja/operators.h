// Python's binary operators. Integers have 64 bits, and overflow is an error.
#pragma once

#include "text/jinja/value.h"

namespace samovar::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  in,
  not_in,
};

// If a string or list is moved in as `left` and nothing else shares it, + and ~ extend it in place.
Value apply_operator(Operator operation, Value left, const Value& right);

bool less(const Value& left, const Value& right);

}  // namespace samovar::jinja
