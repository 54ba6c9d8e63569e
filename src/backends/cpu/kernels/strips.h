// The sizes of panels and register tiles, for both float and quantized matmuls. ../panels.h describes the layout.
#pragma once

#include "backends/cpu/kernels/vectors.h"

// Loops over a microkernel's accumulators: `row` is a row of activations, and `v` a strip.
#define FOR_SUMS UNROLLED for (size_t row = 0; row < kRows; ++row) UNROLLED for (size_t v = 0; v < kStrips; ++v)

namespace samovar::SAMOVAR_ISA {

// Taller panels would be too few to balance the threads' load.
constexpr size_t kPanelStrips = min_of(4, 32 / kLanes);
constexpr size_t kPanelRows = kPanelStrips * kLanes;
constexpr size_t kTileStrips = 2;  // strips in a GEMM's register tile
// In bytes, from memory into L2. On Zen 4, half this distance is an eighth slower, and a longer one gains nothing.
constexpr size_t kPrefetchDistance = 2048;
constexpr size_t kNearDistance = 512;  // in bytes, from L2 into L1

// Consecutive strips of a panel, from some column on. The bytes after a strip belong to the next panel to be read, so
// prefetching past its end is useful.
struct Strips {
  const std::byte* first;
  size_t stride;

  const std::byte* operator[](size_t v) const { return first + v * stride; }
  Strips from(size_t v) const { return {first + v * stride, stride}; }
};

}  // namespace samovar::SAMOVAR_ISA
