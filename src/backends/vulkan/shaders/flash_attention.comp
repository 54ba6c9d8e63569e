// Flash attention in f32 for a few queries, as in decode, for any cache type and head size, and for MLA. A workgroup
// takes one segment of slots. It computes the scores (Q K), with each lane taking some keys; then the softmax weights;
// and then their product with the values, with each lane taking four dimensions of one query.
#version 460
#include "common.glsl"
#include "flash_attention.glsl"
#include "flash_attention_f32.glsl"

layout(constant_id = 5) const uint kReadsAtOnce = 2;  // a lane's loads that are in flight together; 2 to 32

const uint kLaneKeys = kSegmentLength / kLanes;
const uint kQuadsAtOnce = kReadsAtOnce / kLaneKeys;
const uint kStagedQuads = 32;
const uint kReduceLanes = 8;  // lanes that search for one query's maximum score

shared vec4 staged[kQueries][kStagedQuads];
shared float weights[kQueries][kSegmentLength + 4];  // the scores, and then the softmax weights
shared float segment_max[kQueries][kReduceLanes];

#define FOR_OWN_SCORES UNROLLED(q, kQueries) UNROLLED(k, kLaneKeys)

// Writes the scaled scores to `weights`. They are exponents of two.
void compute_scores() {
  SlotCells keys[kLaneKeys];
  UNROLLED(k, kLaneKeys) keys[k] = clamped_cells(args.keys, first_slot + LANE + k * kLanes);
  precise float scores[kQueries][kLaneKeys];
  FOR_OWN_SCORES scores[q][k] = 0;
  const uint quad_count = args.keys.padded_size / 4;
  for (uint first = 0; first < quad_count; first += kStagedQuads) {
    for (uint i = LANE; i < kQueries * kStagedQuads; i += kLanes)
      staged[i / kStagedQuads][i % kStagedQuads] = padded_query_quad(i / kStagedQuads, first + i % kStagedQuads);
    barrier();
    [[dont_unroll]] for (uint next = 0; first_slot + LANE < end && next < min(kStagedQuads, quad_count - first);
                         next += kQuadsAtOnce) {
      uvec4 stored[kQuadsAtOnce][kLaneKeys];
      UNROLLED(i, kQuadsAtOnce) UNROLLED(k, kLaneKeys)
        stored[i][k] = fetch_quad(kKeyType, args.keys.padded_size, keys[k], min(first + next + i, quad_count - 1));
      UNROLLED(i, kQuadsAtOnce) UNROLLED(k, kLaneKeys) {
        const vec4 key = widen_quad(kKeyType, stored[i][k], min(first + next + i, quad_count - 1));
        UNROLLED(q, kQueries) scores[q][k] = add_products(scores[q][k], staged[q][next + i], key);
      }
    }
    barrier();
  }
  FOR_OWN_SCORES weights[q][LANE + k * kLanes] = scores[q][k] * args.scale;
  barrier();
}

// Finds each query's maximum score, and replaces the scores with exp2(score - maximum).
void compute_weights() {
  if (LANE < kQueries * kReduceLanes) {
    const uint q = LANE / kReduceLanes;
    float lane_max = kNoScore;
    for (uint slot = own_queries[q].begin + LANE % kReduceLanes; slot < own_queries[q].end; slot += kReduceLanes)
      lane_max = max(lane_max, weights[q][slot - first_slot]);
    segment_max[q][LANE % kReduceLanes] = lane_max;
  }
  barrier();
  if (LANE < kQueries)
    for (uint i = 1; i < kReduceLanes; ++i) segment_max[LANE][0] = max(segment_max[LANE][0], segment_max[LANE][i]);
  barrier();
  for (uint slot = LANE; slot < kSegmentLength; slot += kLanes) {
    [[dont_unroll]] for (uint q = 0; q < kQueries; ++q) {
      precise float weight = exp2(weights[q][slot] - segment_max[q][0]);
      weights[q][slot] = is_visible(own_queries[q], first_slot + slot) ? weight : kMasked;
    }
  }
  barrier();
}

// Sums four dimensions of the values times one query's softmax weights, and writes them to its partial.
void sum_values(uint query, uint quad) {
  vec4 sum = vec4(0);
  float total = 0;
  [[dont_unroll]] for (uint next = begin / kReadsAtOnce * kReadsAtOnce; next < end; next += kReadsAtOnce) {
    // These slots are in one page, and so are those that they are clamped to.
    const uvec2 page = pages[next % kSegmentLength / kPageSlots];
    uvec4 stored[kReadsAtOnce];
    UNROLLED(i, kReadsAtOnce) {
      const SlotCells cells = cells_of(args.values, page, kv_head, clamp(next + i, begin, end - 1));
      stored[i] = fetch_quad(kValueType, args.values.padded_size, cells, quad);
    }
    UNROLLED(i, kReadsAtOnce) {
      const float weight = weights[query][next - first_slot + i];
      const vec4 with_value = fma(vec4(weight), widen_quad(kValueType, stored[i], quad), sum);
      sum = weight == kMasked ? sum : with_value;
      total = with_weight(total, weight);
    }
  }
  if (quad == 0) write_summary(query, segment_max[query][0], total);
  write_outputs(query, quad, sum);
}

void main() {
  if (!find_work()) return;
  init_queries();
  find_pages(first_slot);
  compute_scores();
  compute_weights();
  const uint quad_count = args.values.padded_size / 4;
  for (uint task = LANE; task < kQueries * quad_count; task += kLanes) sum_values(task / quad_count, task % quad_count);
}
