// The attention mask: causal, bidirectional within a picture or bidirectional, and optionally a sliding window. A token
// attends to the slots [first_visible(), visible_end()), so no mask is ever stored. A sequence's slots are cut into
// segments of kSegmentLength, at fixed positions.

layout(constant_id = 2) const uint kSegmentLength = 256;

uint first_visible(Mask mask, uint slot) { return max(slot + 1 - min(mask.window, slot + 1), mask.first_slot); }
uint visible_end(Mask mask, StepRow row, uint slot) {
  return max(slot + 1, mask.reach == kToOwnSlot ? 0 : mask.reach == kToSpanEnd ? row.span_end : row.run_end);
}

// The first segment of this pass. Passes count from the first segment that any token of the row's run attends to.
uint first_segment(Mask mask, StepRow row) {
  return first_visible(mask, row.run_begin) / kSegmentLength + mask.first_segment;
}
