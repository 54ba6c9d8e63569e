// Comparisons of rows of floats, which a NaN always fails.
#pragma once

#include <cmath>
#include <cstring>
#include <span>

#include "plan/cache_type.h"

namespace samovar {

inline bool same_bits(std::span<const float> left, std::span<const float> right) {
  return !left.empty() && left.size() == right.size() && std::memcmp(left.data(), right.data(), left.size_bytes()) == 0;
}

// The RMS of the differences, divided by the RMS of `truth`. Returns infinity in place of NaN.
inline double relative_error(std::span<const float> values, std::span<const float> truth) {
  if (values.size() != truth.size()) return INFINITY;
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    error += (double{values[i]} - truth[i]) * (double{values[i]} - truth[i]);
    size += double{truth[i]} * truth[i];
  }
  return std::isnan(error / size) ? INFINITY : std::sqrt(error / size);
}

// The relative error of rounding normally distributed numbers to a cache type, derived from its step size.
inline double rounding_error(CacheType type) {
  constexpr std::array kErrors{1e-5, 3e-4, 2.3e-3, 0.036, 0.006, 0.045, 0.09};
  return kErrors.at(static_cast<size_t>(type));
}

}  // namespace samovar
