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

// The sums behind each partial, set to 0.
inline PerQuery<float> cleared_sums(const SegmentRead& values, std::byte* partials) {
  const PerQuery<float> sums{sums_of(partial_at(partials, 0, 0)), partial_bytes(values.head_size) / sizeof(float)};
  for (size_t query = 0; query < values.query_count; ++query) {
    std::memset(sums[query], 0, padded_head(values.head_size) * sizeof(float));
  }
  return sums;
}

}  // namespace samovar::SAMOVAR_ISA
