// Online softmax. The softmax is computed for each segment by itself, and the segments are merged in order. A partial
// is one query's result over some segments: a quad that starts with the maximum score and the sum of the softmax
// weights, followed by the weighted sum of the values.
//
// A decode run has too few queries to fill a device, so it is split-K, as in Flash-Decoding: each segment gets a
// workgroup, and attention_merge.comp merges their partials. A long context takes several such passes. In prefill, a
// workgroup loops over all segments, and merges them in registers. Both use the functions below, and so give the same
// bits.
#include "mask.glsl"

const float kNoScore = -3e38;

// The offsets, in floats, of one segment's partial and of a head's merged partial.
uint partial_at(Mask mask, uint decode_row, uint segment, uint head, uint size) {
  return ((decode_row * mask.head_count + head) * mask.segment_count + segment) * (size + 4);
}

uint merged_at(Mask mask, uint row, uint head, uint size) { return (row * mask.head_count + head) * (size + 4); }

// Updates the running maximum, and returns the factors that rescale the running sums (x) and the next segment's sums
// (y) to it. Scores are exponents of two.
vec2 merge_factors(inout float max_score, float next_max_score) {
  const bool rises = next_max_score > max_score;
  precise float factor = exp2(-abs(next_max_score - max_score));
  max_score = rises ? next_max_score : max_score;
  return rises ? vec2(factor, 1) : vec2(1, factor);
}

float merge_sums(float sum, float next, vec2 factors) {
  precise float result = fma(sum, factors.x, next * factors.y);
  return result;
}
