// Helpers that the attention kernels of all KV cache types share: slot ranges within a segment, partial results,
// prefetching, and MLA's transposition of keys.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

constexpr size_t kTileQueries = kIsCompact ? 3 : 6;  // in a register tile

// The indices of the aligned blocks of `size` slots that a range overlaps.
inline SlotRange blocks_touched(SlotRange range, size_t size) {
  return {range.begin / size, (range.end + size - 1) / size};
}

// The range, rounded outwards to whole groups. softmax() writes weights for all of these slots.
inline SlotRange whole_groups(SlotRange range) {
  const SlotRange groups = blocks_touched(range, kGroup);
  return {groups.begin * kGroup, groups.end * kGroup};
}

// The part of a range that lies in one of the segment's pages, counted from that page's start.
inline SlotRange within_page(SlotRange range, size_t page) {
  const size_t start = page * kPageTokens;
  const auto clamp = [start](size_t slot) { return slot < start ? 0 : min_of(slot - start, kPageTokens); };
  return {clamp(range.begin), clamp(range.end)};
}

// The numbers that a head takes in a cache without groups, padded to whole vectors.
constexpr size_t stored_head(size_t size) { return (size + kWidestVector - 1) / kWidestVector * kWidestVector; }

inline PartialSoftmax& partial_at(std::byte* partials, size_t query, size_t head_size) {
  return *reinterpret_cast<PartialSoftmax*>(partials + query * partial_bytes(head_size));
}

inline float* sums_of(PartialSoftmax& partial) { return reinterpret_cast<float*>(&partial + 1); }
inline const float* sums_of(const PartialSoftmax& partial) { return reinterpret_cast<const float*>(&partial + 1); }

// A matrix with a row for each query.
template <class T>
using PerQuery = Strided<T>;

// Prefetches the next kSegmentPages head pages, at the pace at which the current ones are read. It takes a cache line
// from each in turn, because memory serves several streams faster than one.
struct PagePrefetcher {
  const std::byte* const* head_pages;
  size_t offset = 0;  // in bytes, within each head page

  PagePrefetcher after(size_t bytes) const { return {head_pages, offset + bytes / kSegmentPages}; }

  // Prefetches as much as a step of a kernel that reads kBytes, and moves on.
  template <size_t kBytes>
  void advance() {
    UNROLLED for (size_t at = 0; at < kBytes / kSegmentPages; at += kLineBytes) {
      UNROLLED for (size_t page = 0; page < kSegmentPages; ++page) prefetch(head_pages[page], offset + at);
    }
    offset += kBytes / kSegmentPages;
  }

  // For shorter steps: call this in each iteration `step` of a loop that reads kBytes at a time.
  template <size_t kBytes>
  void fetch(size_t step) const {
    constexpr size_t kLines = cache_lines_in(kBytes);
    if constexpr (kLines > 0) {
      UNROLLED for (size_t i = 0; i < kLines; ++i) {
        const size_t line = step * kLines + i;
        prefetch(head_pages[line % kSegmentPages], offset + line * (kBytes / kLines) / kSegmentPages);
      }
    }
  }
};

// Calls score(slots) for parts of the segment's keys. Several tiles of queries take a group of slots at a time, which
// stays in the L1 cache meanwhile.
template <class Score>
inline void for_each_part_of_keys(const SegmentRead& keys, Score score) {
  const SlotRange span = whole_groups(keys.span);
  const size_t size = keys.query_count > kTileQueries || keys.widened != nullptr ? kGroup : span.end - span.begin;
  for (size_t slot = span.begin; slot < span.end; slot += size) score(SlotRange{slot, slot + size});
}

// A matrix of queries that prepare_query() has made int16.
inline PerQuery<const int16_t> int16_queries(const float* prepared, size_t head_size) {
  return {reinterpret_cast<const int16_t*>(prepared), 2 * query_stride(head_size)};
}

// out[lane][i] = rows[i][lane]
inline void store_transposed(Floats (&rows)[kLanes], Strided<float> out) {
  [&]<size_t... kLane>(std::index_sequence<kLane...>) {
    for (size_t round = 1; round < kLanes; round *= 2) {
      Floats next[kLanes];
      UNROLLED for (size_t i = 0; i < kLanes / 2; ++i) {
        const Floats a = rows[i];
        const Floats b = rows[i + kLanes / 2];
        next[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kLanes)...);
        next[2 * i + 1] = __builtin_shufflevector(a, b, (kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
      }
      UNROLLED for (size_t i = 0; i < kLanes; ++i) rows[i] = next[i];
    }
  }
  (std::make_index_sequence<kLanes>());
  UNROLLED for (size_t lane = 0; lane < kLanes; ++lane) store(out[lane], rows[lane]);
}

// For MLA: fills `values`, [slot][padded head]. read_keys(dimension, slot) returns one dimension of kLanes slots.
template <class ReadKeys>
inline void transpose_keys(size_t head_size, float* values, ReadKeys read_keys) {
  const Strided<float> out{values, padded_head(head_size)};
  for (size_t slot = 0; slot < kPageTokens; slot += kLanes) {
    for (size_t dimension = 0; dimension < out.stride; dimension += kLanes) {
      Floats rows[kLanes];
      UNROLLED for (size_t i = 0; i < kLanes; ++i) rows[i] = read_keys(dimension + i, slot);
      store_transposed(rows, out.from(slot, dimension));
    }
  }
}

// The value sums of all partials, as [query][dimension].
inline PerQuery<float> all_sums(std::byte* partials, size_t head_size) {
  return {sums_of(partial_at(partials, 0, 0)), partial_bytes(head_size) / sizeof(float)};
}

}  // namespace samovar::SAMOVAR_ISA
