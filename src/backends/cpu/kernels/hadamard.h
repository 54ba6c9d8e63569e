// The Walsh-Hadamard transform, which rotates keys and values before they are quantized. It spreads a head's few
// outliers over all dimensions, so that they do not cost their neighbours precision. It preserves dot products, and is
// its own inverse.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

template <size_t kDistance = kLanes / 2>
inline Floats hadamard_of_lanes(Floats x) {
  if constexpr (kDistance == 0) {
    return x;
  } else {
    const Floats signs = []<size_t... kLane>(std::index_sequence<kLane...>) {
      return Floats{((kLane & kDistance) != 0 ? -1.F : 1.F)...};
    }
    (std::make_index_sequence<kLanes>());
    return hadamard_of_lanes<kDistance / 2>(multiply_add(x, signs, swap_lanes<kDistance>(x)));
  }
}

// Pads `size` values with zeros to padded_head(size), and transforms them in blocks. The block size is the largest
// power of two that divides the padded size.
inline void hadamard(const float* values, size_t size, float* out) {
  const size_t padded = padded_head(size);
  const size_t block = padded & -padded;
  const float factor = 1 / __builtin_sqrtf(static_cast<float>(block));
  for (size_t i = 0; i < padded; i += kLanes) {
    store(out + i, i < size ? hadamard_of_lanes(load_up_to(values + i, size - i) * factor) : Floats{});
  }
  for (size_t distance = kLanes; distance < block; distance *= 2) {
    for (size_t i = 0; i < padded; i += kLanes) {
      if ((i & distance) != 0) continue;
      const Floats low = load(out + i);
      const Floats high = load(out + i + distance);
      store(out + i, low + high);
      store(out + i + distance, low - high);
    }
  }
}

}  // namespace samovar::SAMOVAR_ISA
