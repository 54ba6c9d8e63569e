// The shape of panels and tiles, for products of integers and of floats. panels.h describes the layout.
#pragma once

#include "backends/cpu/kernels/vectors.h"

#define FOR_SUMS UNROLLED for (size_t row = 0; row < kRows; ++row) UNROLLED for (size_t v = 0; v < kStrips; ++v)

namespace samovar::SAMOVAR_ISA {

constexpr size_t kPanelStrips = least(4, 32 / kLanes);  // higher panels would be too few to share out evenly
constexpr size_t kPanelRows = kPanelStrips * kLanes;
constexpr size_t kTileStrips = 2;           // for more than one row
constexpr size_t kPrefetchDistance = 2048;  // on Zen 4, half as far is an eighth slower, and further gains nothing
constexpr size_t kNearDistance = 512;       // from the second-level cache into the first

// Consecutive strips of a panel, from some column on. What follows a strip in memory is wanted next.
struct Strips {
  const std::byte* first;
  size_t stride;

  const std::byte* operator[](size_t v) const { return first + v * stride; }
  Strips from(size_t v) const { return {first + v * stride, stride}; }
};

}  // namespace samovar::SAMOVAR_ISA
