// An interval of exact decimal numbers, from a schema's minimum and maximum keywords. Each bound is optional.
#pragma once

#include <optional>

#include "text/grammar/decimal.h"

namespace samovar {

struct NumberRange {
  struct Bound {
    Decimal value;
    bool is_exclusive = false;
  };

  std::optional<Bound> lower;
  std::optional<Bound> upper;

  void raise_lower(Bound bound);
  void reduce_upper(Bound bound);

  bool contains(const Decimal& number) const;
  NumberRange negated() const;

  // The range in which a number's text must lie so that the nearest double lies in this range. Both of its bounds are
  // finite and inclusive. Returns nullopt if this range holds no double.
  std::optional<NumberRange> for_doubles() const;
};

}  // namespace samovar
