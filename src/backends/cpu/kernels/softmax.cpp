// Flash attention's online softmax: the softmax of one segment, and the merging of segments' partial results.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/segments.h"

namespace samovar::SAMOVAR_ISA {

[[gnu::flatten]] void softmax(const SegmentRead& values, const float* score_scales, float* scores,
                              std::byte* partials) {
  constexpr float kMasked = -__builtin_inff();
  const SlotRange span = whole_groups(values.span);
  // All maxima are computed first. Each ends in a chain of dependent shuffles, which can then overlap with the next
  // query's work.
  float largest[kMaxQueries];
  for (size_t query = 0; query < values.query_count; ++query) {
    float* row = scores + query * kScoreStride;
    // The mask overwrites scores, so that a masked slot enters no maximum and no sum, even if it holds a NaN.
    for (size_t slot = span.begin; slot < values.ranges[query].begin; ++slot) row[slot] = kMasked;
    for (size_t slot = values.ranges[query].end; slot < span.end; ++slot) row[slot] = kMasked;
    Floats top = splat(kMasked);
    for (size_t slot = span.begin; slot < span.end; slot += 2 * kLanes) {
      top = max_of(top, max_of(load(row + slot), load(row + slot + kLanes)));
    }
    largest[query] = largest_lane(top)[0];
  }
  for (size_t query = 0; query < values.query_count; ++query) {
    float* row = scores + query * kScoreStride;
    const float top = largest[query];
    const float score_scale = score_scales[query];
    Floats sum{};
    for (size_t slot = span.begin; slot < span.end; slot += kLanes) {
      const Floats weights = fast_exp2((load(row + slot) - top) * score_scale);
      store(row + slot, weights);
      sum += weights;
    }
    PartialSoftmax& partial = partial_at(partials, query, values.head_size);
    partial.max_score = top * score_scale;
    partial.exp_sum = sum_of_lanes(sum)[0];
  }
}

void merge(PartialSoftmax& total, const PartialSoftmax& next, size_t head_size) {
  const bool has_new_max = next.max_score > total.max_score;
  const Floats rescale =
      fast_exp2(splat(has_new_max ? total.max_score - next.max_score : next.max_score - total.max_score));
  const PartialSoftmax& lesser = has_new_max ? total : next;
  const PartialSoftmax& greater = has_new_max ? next : total;
  for (size_t i = 0; i < padded_head(head_size); i += kLanes) {
    store(sums_of(total) + i, multiply_add(load(sums_of(lesser) + i), rescale, load(sums_of(greater) + i)));
  }
  total.exp_sum = lesser.exp_sum * rescale[0] + greater.exp_sum;
  total.max_score = greater.max_score;
}

}  // namespace samovar::SAMOVAR_ISA
