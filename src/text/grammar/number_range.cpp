#include "text/grammar/number_range.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace samovar {
namespace {

// Whether the end, as a lower one, lets the number pass.
bool is_passed(const NumberRange::End& lower, const Decimal& number) {
  return lower.is_exclusive ? lower.value < number : lower.value <= number;
}

// Infinite if no double passes.
double lowest_double(const std::optional<NumberRange::End>& lower) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  if (!lower) return -kLargest;
  const double nearest = std::clamp(lower->value.nearest_double(), -kLargest, kLargest);
  return is_passed(*lower, Decimal::exact(nearest)) ? nearest : std::nextafter(nearest, HUGE_VAL);
}

}  // namespace

void NumberRange::raise_lower(End end) {
  if (!lower || is_passed(*lower, end.value)) lower = std::move(end);
}

void NumberRange::reduce_upper(End end) {
  if (NumberRange{.upper = upper}.holds(end.value)) upper = std::move(end);
}

bool NumberRange::holds(const Decimal& number) const {
  if (lower && !is_passed(*lower, number)) return false;
  return !upper || (upper->is_exclusive ? number < upper->value : number <= upper->value);
}

NumberRange NumberRange::negated() const {
  const auto mirrored = [](const std::optional<End>& end) {
    return end ? std::optional(End{-end->value, end->is_exclusive}) : std::nullopt;
  };
  return {mirrored(upper), mirrored(lower)};
}

std::optional<NumberRange> NumberRange::for_doubles() const {
  const double lowest = lowest_double(lower);
  const double highest = -lowest_double(negated().lower);
  if (lowest > highest) return {};
  return NumberRange{End{Decimal::written(lowest)}, End{Decimal::written(highest)}};
}

}  // namespace samovar
