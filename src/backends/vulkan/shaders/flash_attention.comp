// Flash attention in f32, for any cache type and head size, and for MLA. For each segment of slots it computes the
// scores (Q K), with each lane taking some keys; then the softmax weights; and then their product with the values, with
// each lane taking some dimensions. A decode workgroup has few queries. A prefill workgroup has many, and dequantizes
// each key and value once for all of them.
#version 460
#include "common.glsl"
#include "flash_attention.glsl"

layout(constant_id = 5) const uint kTaskQueries = 1;
// Of each lane; a task accumulates four dimensions of kTaskQueries queries.
layout(constant_id = 6) const uint kTasks = 1;

const uint kLaneKeys = kSegmentLength / kLanes;
const uint kStagedQuads = 16;
const uint kReadsAtOnce = kTaskQueries == 1 ? 8 : 2;
const uint kReduceLanes = 8;  // lanes that search for one query's maximum score
const float kMasked = -1;     // the softmax weight that marks a masked slot

shared uvec2 pages[kSegmentLength / kPageSlots];
shared vec4 staged[kQueries][kStagedQuads];
shared float weights[kQueries][kSegmentLength + 4];  // a segment's scores, and then its softmax weights
shared float segment_max[kQueries][kReduceLanes];
shared vec2 factors[kQueries];  // from merge_factors()

float max_score = kNoScore;  // the running maximum of query number LANE
vec4 outputs[kTasks][kTaskQueries];
float totals[kTasks][kTaskQueries];  // the softmax denominators

#define FOR_OWN_SCORES UNROLLED(q, kQueries) UNROLLED(k, kLaneKeys)

// A slot outside the workgroup's range is clamped into it, so that no unwritten slot is read.
SlotCells clamped_cells(PageLayout kv_layout, uint wanted) {
  const uint slot = clamp(wanted, begin, end - 1);
  return cells_of(kv_layout, pages[slot % kSegmentLength / kPageSlots], kv_head, slot);
}

// Writes the scaled scores of the segment at `start` to `weights`. They are exponents of two.
void compute_scores(uint start) {
  SlotCells keys[kLaneKeys];
  UNROLLED(k, kLaneKeys) keys[k] = clamped_cells(args.keys, start + LANE + k * kLanes);
  precise float scores[kQueries][kLaneKeys];
  FOR_OWN_SCORES scores[q][k] = 0;
  const uint quad_count = args.keys.padded_size / 4;
  for (uint first = 0; first < quad_count; first += kStagedQuads) {
    for (uint i = LANE; i < kQueries * kStagedQuads; i += kLanes)
      staged[i / kStagedQuads][i % kStagedQuads] = query_quad(i / kStagedQuads, first + i % kStagedQuads);
    barrier();
    [[dont_unroll]] for (uint next = 0; start + LANE < end && next < min(kStagedQuads, quad_count - first);
                         next += kReadsAtOnce) {
      UNROLLED(i, kReadsAtOnce) {
        vec4 key[kLaneKeys];
        UNROLLED(k, kLaneKeys)
          key[k] = read_quad(kKeyType, args.keys.padded_size, keys[k], min(first + next + i, quad_count - 1));
        FOR_OWN_SCORES scores[q][k] = add_products(scores[q][k], staged[q][next + i], key[k]);
      }
    }
    barrier();
  }
  FOR_OWN_SCORES weights[q][LANE + k * kLanes] = scores[q][k] * args.scale;
}

// Finds each query's maximum score in the segment, and replaces the scores with exp2(score - maximum).
void compute_weights(uint start) {
  if (LANE < kQueries * kReduceLanes) {
    const uint q = LANE / kReduceLanes;
    const Query query = own_queries[q];
    float lane_max = kNoScore;
    for (uint slot = max(query.begin, start) + LANE % kReduceLanes; slot < min(query.end, start + kSegmentLength);
         slot += kReduceLanes)
      lane_max = max(lane_max, weights[q][slot - start]);
    segment_max[q][LANE % kReduceLanes] = lane_max;
  }
  barrier();
  if (LANE < kQueries) {
    for (uint i = 1; i < kReduceLanes; ++i) segment_max[LANE][0] = max(segment_max[LANE][0], segment_max[LANE][i]);
    factors[LANE] = merge_factors(max_score, segment_max[LANE][0]);
  }
  barrier();
  for (uint slot = LANE; slot < kSegmentLength; slot += kLanes) {
    [[dont_unroll]] for (uint q = 0; q < kQueries; ++q) {
      precise float weight = exp2(weights[q][slot] - segment_max[q][0]);
      weights[q][slot] = is_visible(own_queries[q], start + slot) ? weight : kMasked;
    }
  }
}

uint quad_of(uint task) { return (task * kLanes + LANE) % (args.values.padded_size / 4); }
uint first_query_of(uint task) { return (task * kLanes + LANE) / (args.values.padded_size / 4) * kTaskQueries; }

// Sums the segment's values times their softmax weights, and merges that sum into the running outputs.
void accumulate_values(uint start, uint task) {
  const uint first = first_query_of(task);
  const uint quad = quad_of(task);
  precise vec4 sums[kTaskQueries];
  precise float total[kTaskQueries];
  UNROLLED(m, kTaskQueries) sums[m] = vec4(total[m] = 0);
  const uint stop = min(end - start, kSegmentLength);
  [[dont_unroll]] for (uint next = (max(begin, start) - start) / kReadsAtOnce * kReadsAtOnce; next < stop;
                       next += kReadsAtOnce) {
    UNROLLED(i, kReadsAtOnce) {
      const vec4 value =
          read_quad(kValueType, args.values.padded_size, clamped_cells(args.values, start + next + i), quad);
      UNROLLED(m, kTaskQueries) {
        const float weight = weights[first + m][next + i];
        sums[m] = weight == kMasked ? sums[m] : fma(vec4(weight), value, sums[m]);
        total[m] = weight == kMasked ? total[m] : total[m] + weight;
      }
    }
  }
  UNROLLED(m, kTaskQueries) {
    UNROLLED(i, 4) outputs[task][m][i] = merge_sums(outputs[task][m][i], sums[m][i], factors[first + m]);
    totals[task][m] = merge_sums(totals[task][m], total[m], factors[first + m]);
  }
}

void write_partials() {
  if (LANE < kQueries && own_queries[LANE].begin < own_queries[LANE].end)
    partials[own_queries[LANE].partial] = max_score;
  for (uint task = 0; task < kTasks && first_query_of(task) < kQueries; ++task) {
    UNROLLED(m, kTaskQueries) {
      const Query query = own_queries[first_query_of(task) + m];
      if (query.begin >= query.end) continue;
      if (quad_of(task) == 0) partials[query.partial + 1] = totals[task][m];
      UNROLLED(i, 4) partials[query.partial + 4 + 4 * quad_of(task) + i] = outputs[task][m][i];
    }
  }
}

void main() {
  if (!find_work()) return;
  init_queries();
  UNROLLED(task, kTasks) UNROLLED(m, kTaskQueries) outputs[task][m] = vec4(totals[task][m] = 0);
  for (uint start = first_slot; start < end; start += kSegmentLength) {
    if (LANE < kSegmentLength / kPageSlots) pages[LANE] = page_of(clamp(start + LANE * kPageSlots, begin, end - 1));
    barrier();
    compute_scores(start);
    barrier();
    compute_weights(start);
    barrier();
    for (uint task = 0; task < kTasks && first_query_of(task) < kQueries; ++task) accumulate_values(start, task);
    barrier();
  }
  write_partials();
}
