// What the two f32 attention shaders share. They give a query the same bits, because both add a score's products in the
// order of the dimensions, and a segment's softmax weights and weighted values in the order of the slots.

const float kMasked = -1;  // the softmax weight that marks a masked slot

layout(binding = 1) writeonly buffer PartialQuads { vec4 partial_quads[]; };

shared uvec2 pages[kSegmentLength / kPageSlots];  // the addresses of the current segment's pages

// The whole workgroup must call this.
void find_pages(uint start) {
  if (LANE < kSegmentLength / kPageSlots) pages[LANE] = page_of(clamp(start + LANE * kPageSlots, begin, end - 1));
  barrier();
}

// A slot outside the workgroup's range is clamped into it, so that no unwritten slot is read.
SlotCells clamped_cells(PageLayout kv_layout, uint wanted) {
  const uint slot = clamp(wanted, begin, end - 1);
  return cells_of(kv_layout, pages[slot % kSegmentLength / kPageSlots], kv_head, slot);
}

float with_weight(float total, float weight) { return weight == kMasked ? total : added(total, weight); }

bool has_partial(uint query) { return own_queries[query].begin < own_queries[query].end; }

void write_summary(uint query, float max_score, float total) {
  if (has_partial(query)) partial_quads[own_queries[query].partial / 4] = vec4(max_score, total, 0, 0);
}

void write_outputs(uint query, uint quad, vec4 outputs) {
  if (has_partial(query) && quad < args.values.padded_size / 4)
    partial_quads[own_queries[query].partial / 4 + 1 + quad] = outputs;
}
