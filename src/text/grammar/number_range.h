// The numbers between two bounds.
#pragma once

#include <optional>

#include "text/grammar/decimal.h"

namespace samovar {

struct NumberRange {
  struct End {
    Decimal value;
    bool is_exclusive = false;
  };

  std::optional<End> lower;
  std::optional<End> upper;

  void raise_lower(End end);
  void reduce_upper(End end);

  bool holds(const Decimal& number) const;
  NumberRange negated() const;

  // The bounds within which a text must lie so that the double nearest to it lies within these. Both are finite and
  // inclusive. Nothing if no double does.
  std::optional<NumberRange> for_doubles() const;
};

}  // namespace samovar
