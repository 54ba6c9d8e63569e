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
struct PerQuery {
  T* first;
  size_t stride;

  T* operator[](size_t query) const { return first + query * stride; }
  PerQuery from(size_t query, size_t column = 0) const { return {first + query * stride + column, stride}; }
};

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

inline PerQuery<float> all_sums(std::byte* partials, size_t head_size) {
  return {sums_of(partial_at(partials, 0, 0)), partial_bytes(head_size) / sizeof(float)};
}

}  // namespace samovar::SAMOVAR_ISA
