// Attention's mask and its online softmax. A sequence's slots are cut into segments at fixed positions. The softmax is
// computed for each segment by itself, and the segments are merged in order. A partial is one query's result over some
// segments: a quad that starts with the maximum score and the sum of the weights, and then the weighted sum of values.
//
// A decode run has too few queries to fill a device, so it is split-K, as in Flash-Decoding: each segment gets a block,
// and attention_merge.cu merges their partials. In prefill, a block loops over all segments, and merges them in
// registers. Both use Merge, and so give the same bits.
#pragma once

#include "backends/cuda/kernels/kernel.h"

namespace samovar::gpu::cuda {

// A token attends to the slots [first_visible(), visible_end()), so no mask is ever stored.
DEVICE uint first_visible(const Mask& mask, uint slot) {
  return max(slot + 1 - min(mask.window, slot + 1), mask.first_slot);
}
DEVICE uint visible_end(const Mask& mask, const StepRow& row, uint slot) {
  return max(slot + 1, mask.reach == kToOwnSlot ? 0 : mask.reach == kToSpanEnd ? row.span_end : row.run_end);
}

// The first segment of this pass. Passes count from the first segment that any token of the row's run attends to.
DEVICE uint first_segment(const Mask& mask, const StepRow& row) {
  return first_visible(mask, row.run_begin) / kAttentionSegment + mask.first_segment;
}

constexpr uint kPartialHead = 4;  // floats before a partial's values

// The offsets, in floats, of one segment's partial and of a head's merged partial.
DEVICE uint partial_at(const Mask& mask, uint decode_row, uint segment, uint head, uint size) {
  return ((decode_row * mask.head_count + head) * mask.segment_count + segment) * (size + kPartialHead);
}

DEVICE uint merged_at(const Mask& mask, uint row, uint head, uint size) {
  return (row * mask.head_count + head) * (size + kPartialHead);
}

constexpr float kNoScore = -3e38F;

// The factors that rescale the running sums and the next segment's sums to their common maximum score.
struct Merge {
  float old_factor = 1;
  float new_factor = 0;

  // Raises the running maximum. Scores are exponents of two.
  DEVICE static Merge with(float& max_score, float next_max_score) {
    const bool rises = next_max_score > max_score;
    const float factor = fast_exp2(-fabsf(next_max_score - max_score));
    max_score = rises ? next_max_score : max_score;
    return {rises ? factor : 1, rises ? 1 : factor};
  }

  DEVICE float operator()(float sum, float next) const { return fmaf(sum, old_factor, next * new_factor); }
};

}  // namespace samovar::gpu::cuda
