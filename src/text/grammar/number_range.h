// The decimal numbers between two bounds, as a rule.
#pragma once

#include <limits>

#include "text/grammar/grammar.h"

namespace samovar {

struct NumberRange {
  static constexpr long double kEndless = std::numeric_limits<long double>::infinity();

  // The numbers must meet all four.
  long double at_least = -kEndless;
  long double above = -kEndless;
  long double at_most = kEndless;
  long double below = kEndless;

  bool holds(long double number) const {
    return number >= at_least && number > above && number <= at_most && number < below;
  }
};

// Whole numbers have up to 18 digits; others up to 15, with `most_decimals` after the point. None has an exponent.
RuleId add_number_range(Grammar& grammar, const NumberRange& range, size_t most_decimals);

}  // namespace samovar
