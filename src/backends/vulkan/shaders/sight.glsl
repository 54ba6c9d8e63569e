// Softmax is taken in segments at fixed positions, which are merged in order. A partial is the softmax of one query over
// some segments: a quad with the largest score and the sum of the weights, and then the weighted values.
//
// A short run has too few queries to fill a device, so each segment gets a workgroup, and merge.comp merges their
// partials; a long context takes several passes. A long run's workgroups walk through all segments, and merge them in
// registers. Both use the functions below, and so give the same bits.

layout(constant_id = 2) const uint kSegmentLength = 256;

const float kNoScore = -3e38;

uint first_visible(Sight sight, uint slot) { return slot + 1 - min(sight.window, slot + 1); }
uint visible_end(Sight sight, StepRow row, uint slot) { return sight.is_causal != 0 ? slot + 1 : row.run_end; }

// Of this pass.
uint first_segment(Sight sight, StepRow row) {
  return first_visible(sight, row.run_begin) / kSegmentLength + sight.first_segment;
}

// These two count floats.
uint partial_at(Sight sight, uint short_row, uint segment, uint head, uint size) {
  return ((short_row * sight.head_count + head) * sight.segment_count + segment) * (size + 4);
}

uint merged_at(Sight sight, uint row, uint head, uint size) { return (row * sight.head_count + head) * (size + 4); }

// What brings the merged segments and the next one to a common largest score. Scores are in powers of two.
vec2 merge_factors(inout float largest, float next_largest) {
  const bool rises = next_largest > largest;
  precise float factor = exp2(-abs(next_largest - largest));
  largest = rises ? next_largest : largest;
  return rises ? vec2(factor, 1) : vec2(1, factor);
}

float merged(float sum, float next, vec2 factors) {
  precise float result = fma(sum, factors.x, next * factors.y);
  return result;
}
