// Flash attention's online softmax: the softmax of one segment, and the merging of segments' partial results.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/segments.h"

namespace samovar::SAMOVAR_ISA {

[[gnu::flatten]] void softmax(const SegmentRead& values, const float* score_scales, float* scores,
                              std::byte* partials) {
  constexpr float kMasked = -__builtin_inff();
  constexpr size_t kAtOnce = min_of(4, kGroup / kLanes);  // vectors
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
    for (size_t group = span.begin; group < span.end; group += kGroup) {
      Floats in_group = load(row + group);
      UNROLLED for (size_t i = kLanes; i < kGroup; i += kLanes) in_group = max_of(in_group, load(row + group + i));
      top = max_of(top, in_group);
    }
    largest[query] = largest_lane(top)[0];
  }
  for (size_t query = 0; query < values.query_count; ++query) {
    float* row = scores + query * kScoreStride;
    const float top = largest[query];
    const float score_scale = score_scales[query];
    Floats sum{};
    for (size_t slot = span.begin; slot < span.end; slot += kAtOnce * kLanes) {
      Floats weights[kAtOnce];
      UNROLLED for (size_t i = 0; i < kAtOnce; ++i) weights[i] = (load(row + slot + i * kLanes) - top) * score_scale;
      fast_exp2(weights);
      UNROLLED for (size_t i = 0; i < kAtOnce; ++i) store(row + slot + i * kLanes, weights[i]), sum += weights[i];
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
