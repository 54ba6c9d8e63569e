// Comparisons of rows of floats, which a NaN always fails.
#pragma once

#include <cmath>
#include <cstring>
#include <span>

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

}  // namespace samovar
