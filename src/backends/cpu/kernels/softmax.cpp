// The softmax of one segment, and the merging of segments.
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/segments.h"

namespace samovar::SAMOVAR_ISA {

[[gnu::flatten]] void softmax(const SegmentRead& values, const float* units, float* scores, std::byte* partials) {
  constexpr float kNothing = -__builtin_inff();
  const SlotRange span = whole_groups(values.span);
  // All maxima come first: each ends in a chain of shuffles, which can then overlap with the next query's work.
  float largest[kMostQueries];
  for (size_t query = 0; query < values.query_count; ++query) {
    float* row = scores + query * kScoreStride;
    // Masking selects, so whatever a hidden slot holds enters no maximum and no sum.
    for (size_t slot = span.begin; slot < values.ranges[query].begin; ++slot) row[slot] = kNothing;
    for (size_t slot = values.ranges[query].end; slot < span.end; ++slot) row[slot] = kNothing;
    Floats top = splat(kNothing);
    for (size_t slot = span.begin; slot < span.end; slot += 2 * kLanes) {
      top = larger(top, larger(load(row + slot), load(row + slot + kLanes)));
    }
    largest[query] = largest_lane(top)[0];
  }
  for (size_t query = 0; query < values.query_count; ++query) {
    float* row = scores + query * kScoreStride;
    const float top = largest[query];
    const float unit = units[query];
    Floats sum{};
    for (size_t slot = span.begin; slot < span.end; slot += kLanes) {
      const Floats weights = power_of_two((load(row + slot) - top) * unit);
      store(row + slot, weights);
      sum += weights;
    }
    Partial& partial = partial_at(partials, query, values.head_size);
    partial.largest = top * unit;
    partial.weight = sum_of_lanes(sum)[0];
  }
}

void merge(Partial& total, const Partial& next, size_t head_size) {
  const bool overtakes = next.largest > total.largest;
  const Floats shrink = power_of_two(splat(overtakes ? total.largest - next.largest : next.largest - total.largest));
  const Partial& lesser = overtakes ? total : next;
  const Partial& greater = overtakes ? next : total;
  for (size_t i = 0; i < padded_head(head_size); i += kLanes) {
    store(sums_of(total) + i, multiply_add(load(sums_of(lesser) + i), shrink, load(sums_of(greater) + i)));
  }
  total.weight = lesser.weight * shrink[0] + greater.weight;
  total.largest = greater.largest;
}

}  // namespace samovar::SAMOVAR_ISA
