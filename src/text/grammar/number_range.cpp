#include "text/grammar/number_range.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace samovar {
namespace {

// Whether `number` satisfies the lower bound.
bool satisfies_lower(const NumberRange::Bound& lower, const Decimal& number) {
  return lower.is_exclusive ? lower.value < number : lower.value <= number;
}

// The lowest double that satisfies the bound, or infinity if there is none.
double lowest_double(const std::optional<NumberRange::Bound>& lower) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  if (!lower) return -kLargest;
  const double nearest = std::clamp(lower->value.nearest_double(), -kLargest, kLargest);
  return satisfies_lower(*lower, Decimal::exact(nearest)) ? nearest : std::nextafter(nearest, HUGE_VAL);
}

}  // namespace

void NumberRange::raise_lower(Bound bound) {
  if (!lower || satisfies_lower(*lower, bound.value)) lower = std::move(bound);
}

void NumberRange::reduce_upper(Bound bound) {
  if (NumberRange{.upper = upper}.contains(bound.value)) upper = std::move(bound);
}

bool NumberRange::contains(const Decimal& number) const {
  if (lower && !satisfies_lower(*lower, number)) return false;
  return !upper || (upper->is_exclusive ? number < upper->value : number <= upper->value);
}

NumberRange NumberRange::negated() const {
  const auto mirrored = [](const std::optional<Bound>& bound) {
    return bound ? std::optional(Bound{-bound->value, bound->is_exclusive}) : std::nullopt;
  };
  return {mirrored(upper), mirrored(lower)};
}

std::optional<NumberRange> NumberRange::for_doubles() const {
  const double lowest = lowest_double(lower);
  const double highest = -lowest_double(negated().lower);
  if (lowest > highest) return {};
  return NumberRange{Bound{Decimal::shortest(lowest)}, Bound{Decimal::shortest(highest)}};
}

}  // namespace samovar
