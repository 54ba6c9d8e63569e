// Finding one's way in a segment, for the kernels of all cache types.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

constexpr size_t kTileQueries = 6;

// The pieces of `size` slots that a range touches.
inline SlotRange pieces_of(SlotRange range, size_t size) { return {range.begin / size, (range.end + size - 1) / size}; }

// The range, grown to whole groups. Weights exist for these slots.
inline SlotRange whole_groups(SlotRange range) {
  const SlotRange groups = pieces_of(range, kGroup);
  return {groups.begin * kGroup, groups.end * kGroup};
}

inline Partial& partial_at(std::byte* partials, size_t query, size_t head_size) {
  return *reinterpret_cast<Partial*>(partials + query * partial_bytes(head_size));
}

inline float* sums_of(Partial& partial) { return reinterpret_cast<float*>(&partial + 1); }
inline const float* sums_of(const Partial& partial) { return reinterpret_cast<const float*>(&partial + 1); }

// Rows of numbers, one for each query.
template <class T>
using PerQuery = Strided<T>;

// Fetches the next sheets at the pace at which these are read. It takes a line of each in turn, because memory serves
// several streams faster than one.
struct NextSheets {
  const std::byte* const* sheets;
  size_t offset = 0;  // in each

  NextSheets after(size_t bytes) const { return {sheets, offset + bytes / kSegmentPages}; }

  // For a loop that reads kBytes at each step.
  template <size_t kBytes>
  void fetch(size_t step) const {
    constexpr size_t kLines = lines_in(kBytes);
    if constexpr (kLines > 0) {
      UNROLLED for (size_t i = 0; i < kLines; ++i) {
        const size_t turn = step * kLines + i;
        prefetch(sheets[turn % kSegmentPages], offset + turn * (kBytes / kLines) / kSegmentPages);
      }
    }
  }
};

// out[lane][i] = lines[i][lane]
inline void store_transposed(Floats (&lines)[kLanes], Strided<float> out) {
  [&]<size_t... kLane>(std::index_sequence<kLane...>) {
    for (size_t round = 1; round < kLanes; round *= 2) {
      Floats next[kLanes];
      UNROLLED for (size_t i = 0; i < kLanes / 2; ++i) {
        const Floats a = lines[i];
        const Floats b = lines[i + kLanes / 2];
        next[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kLanes)...);
        next[2 * i + 1] = __builtin_shufflevector(a, b, (kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
      }
      UNROLLED for (size_t i = 0; i < kLanes; ++i) lines[i] = next[i];
    }
  }
  (std::make_index_sequence<kLanes>());
  UNROLLED for (size_t lane = 0; lane < kLanes; ++lane) store(out[lane], lines[lane]);
}

// Fills an f32 sheet of values from line(dimension, slot), which gives one dimension of a vector of slots.
template <class Line>
inline void transpose_keys(size_t head_size, float* values, Line line) {
  const Strided<float> out{values, padded_head(head_size)};
  for (size_t slot = 0; slot < kPageTokens; slot += kLanes) {
    for (size_t dimension = 0; dimension < out.stride; dimension += kLanes) {
      Floats lines[kLanes];
      UNROLLED for (size_t i = 0; i < kLanes; ++i) lines[i] = line(dimension + i, slot);
      store_transposed(lines, out.from(slot, dimension));
    }
  }
}

inline PerQuery<float> all_sums(std::byte* partials, size_t head_size) {
  return {sums_of(partial_at(partials, 0, 0)), partial_bytes(head_size) / sizeof(float)};
}

}  // namespace samovar::SAMOVAR_ISA
