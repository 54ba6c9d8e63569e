// Softmax is taken in segments of 256 slots at fixed positions. attend.comp leaves a partial for each query and segment
// that it sees: a quad with its largest score and the sum of its weights, and then its weighted values. merge.comp adds
// those in order. A long context takes several passes, which changes no bit.

uint first_visible(Sight sight, uint slot) { return slot + 1 - min(sight.window, slot + 1); }
uint visible_end(Sight sight, StepRow row, uint slot) { return sight.is_causal != 0 ? slot + 1 : row.run_end; }

// Of this pass.
uint first_segment(Sight sight, StepRow row) {
  return first_visible(sight, row.run_begin) / kSegmentLength + sight.first_segment;
}

uint partial_at(Sight sight, uint row, uint segment, uint head, uint size) {
  return ((row * sight.segment_count + segment) * sight.head_count + head) * (size / 4 + 1);
}
