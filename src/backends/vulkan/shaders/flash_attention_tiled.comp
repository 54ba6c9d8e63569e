// Flash attention in f32 for many queries, as in prefill. It gives a query the same bits as flash_attention.comp.
//
// Both products of a segment are register-tiled, like a GEMM: a workgroup dequantizes each key and value once, into
// shared memory, and prefetches the next ones while it multiplies. Its lanes form a table with one row for every four
// queries. A lane's column decides which of the segment's keys it takes, and then which dimensions of the values. The
// scores stay in registers, and so do the outputs, into which each segment is merged.
#version 460
#include "common.glsl"
#include "flash_attention.glsl"
#include "flash_attention_f32.glsl"

layout(constant_id = 5) const uint kLaneQuads = 1;  // of the values' dimensions; 1 to 4

const uint kQueryRows = kQueries / 4;
const uint kColumns = kLanes / kQueryRows;
const uint kLaneKeys = kSegmentLength / kColumns;
const uint kPageKeys = kPageSlots / kColumns;  // a lane's keys in each page
const uint kValueQuads = kColumns * kLaneQuads;

// What is staged at a time: some dimensions of all keys, or all dimensions of some values. A lane stages one key.
const uint kStagedQuads = 4;
const uint kStagedSlots = kValueQuads <= 32 ? 32 : kValueQuads <= 64 ? 16 : kValueQuads <= 128 ? 8 : 4;
const uint kValueFetches = kStagedSlots * kValueQuads / kLanes;

shared vec4 staged_kv[kStagedQuads * kLanes];  // keys as [quad][slot], each lane's maxima, or values as [slot][quad]
shared vec4 staged_rows[32 * kQueryRows];      // queries as [query][quad], or softmax weights as [slot][query row]
shared float segment_max[kQueries];
shared vec2 factors[kQueries];  // from merge_factors()

#define QUERY_ROW (LANE / kColumns)
#define COLUMN (LANE % kColumns)
#define FOR_OWN_OUTPUTS UNROLLED(q, 4) UNROLLED(v, kLaneQuads)

vec4 scores[kLaneKeys];  // of the lane's four queries; later their softmax weights
vec4 sums[4][kLaneQuads];
vec4 outputs[4][kLaneQuads];
uvec4 fetched[kStagedQuads];

// These are of query number LANE.
float max_score = kNoScore;
float segment_total;
float total = 0;  // the softmax denominator

// The slot of the lane's key k, if the segment begins at `start`. The constant comes last, or else a compiler may keep
// a register for each k.
uint own_slot(uint k, uint start) { return start + COLUMN + k * kColumns; }
uint own_quad(uint v) { return v * kColumns + COLUMN; }

// ---- Scores ----

vec4 fetched_query;

void fetch_keys(uint start, uint first_quad) {
  const uint size = args.keys.padded_size;
  const SlotCells cells = clamped_cells(args.keys, start + LANE);
  UNROLLED(i, kStagedQuads) fetched[i] = fetch_quad(kKeyType, size, cells, min(first_quad + i, size / 4 - 1));
  if (LANE < kQueries * kStagedQuads)
    fetched_query = query_quad(LANE / kStagedQuads, min(first_quad + LANE % kStagedQuads, size / 4 - 1));
}

void stage_keys(uint first_quad) {
  barrier();
  UNROLLED(i, kStagedQuads) staged_kv[i * kLanes + LANE] = widen_quad(kKeyType, fetched[i], first_quad + i);
  if (LANE < kQueries * kStagedQuads) staged_rows[LANE] = fetched_query;
  barrier();
}

// Pages past the workgroup's last slot are skipped.
void add_to_scores(uint start, uint quad) {
  vec4 query[4];
  UNROLLED(q, 4) query[q] = staged_rows[(4 * QUERY_ROW + q) * kStagedQuads + quad];
  UNROLLED(page, kSegmentLength / kPageSlots) if (start + page * kPageSlots < end) UNROLLED(i, kPageKeys) {
    const uint k = page * kPageKeys + i;
    const vec4 key = staged_kv[own_slot(k, quad * kLanes)];
    UNROLLED(q, 4) scores[k][q] = add_products(scores[k][q], query[q], key);
  }
}

void compute_scores(uint start) {
  const uint quad_count = args.keys.padded_size / 4;
  UNROLLED(k, kLaneKeys) scores[k] = vec4(0);
  fetch_keys(start, 0);
  for (uint first = 0; first < quad_count; first += kStagedQuads) {
    stage_keys(first);
    if (first + kStagedQuads < quad_count) fetch_keys(start, first + kStagedQuads);
    [[dont_unroll]] for (uint quad = 0; quad < min(kStagedQuads, quad_count - first); ++quad)
      add_to_scores(start, quad);
  }
}

// ---- Softmax weights ----

// Which of the lane's queries attend to a slot.
bvec4 are_visible(uint slot) {
  bvec4 visible;
  UNROLLED(q, 4) visible[q] = is_visible(own_queries[4 * QUERY_ROW + q], slot);
  return visible;
}

// Scales the scores to exponents of two, and finds each query's maximum in the segment.
void find_max_scores(uint start) {
  vec4 lane_max = vec4(kNoScore);
  UNROLLED(k, kLaneKeys) {
    precise vec4 scaled = scores[k] * args.scale;
    scores[k] = scaled;
    lane_max = max(lane_max, mix(vec4(kNoScore), scaled, are_visible(own_slot(k, start))));
  }
  barrier();
  staged_kv[LANE] = lane_max;
  barrier();
  if (LANE < kQueries) {
    float query_max = kNoScore;
    for (uint i = 0; i < kColumns; ++i) query_max = max(query_max, staged_kv[LANE / 4 * kColumns + i][LANE % 4]);
    segment_max[LANE] = query_max;
    factors[LANE] = merge_factors(max_score, query_max);
  }
  barrier();
}

void compute_weights(uint start) {
  vec4 own_max;
  UNROLLED(q, 4) own_max[q] = segment_max[4 * QUERY_ROW + q];
  UNROLLED(k, kLaneKeys) {
    precise vec4 weights = exp2(scores[k] - own_max);
    scores[k] = mix(vec4(kMasked), weights, are_visible(own_slot(k, start)));
  }
}

// ---- Values ----

uint fetched_quad(uint i) { return min((i * kLanes + LANE) % kValueQuads, args.values.padded_size / 4 - 1); }

void fetch_values(uint first) {
  UNROLLED(i, kValueFetches) {
    const SlotCells cells = clamped_cells(args.values, first + (i * kLanes + LANE) / kValueQuads);
    fetched[i] = fetch_quad(kValueType, args.values.padded_size, cells, fetched_quad(i));
  }
}

void stage_values(uint first) {
  barrier();
  UNROLLED(i, kValueFetches) staged_kv[i * kLanes + LANE] = widen_quad(kValueType, fetched[i], fetched_quad(i));
  UNROLLED(k, kLaneKeys) {
    const uint slot = own_slot(k, 0 - first % kSegmentLength);
    if (slot < kStagedSlots) staged_rows[slot * kQueryRows + QUERY_ROW] = scores[k];
  }
  barrier();
}

// A masked value may be a NaN, so it must be left out, and not multiplied by zero.
void add_to_sums(uint slot, bool may_be_masked) {
  const vec4 weights = staged_rows[slot * kQueryRows + QUERY_ROW];
  UNROLLED(v, kLaneQuads) {
    const vec4 value = staged_kv[slot * kValueQuads + own_quad(v)];
    UNROLLED(q, 4) {
      const vec4 sum = fma(vec4(weights[q]), value, sums[q][v]);
      sums[q][v] = may_be_masked && weights[q] == kMasked ? sums[q][v] : sum;
    }
  }
}

void add_staged_values(uint first) {
  if (are_visible_to_all(first, kStagedSlots)) {
    [[dont_unroll]] for (uint slot = 0; slot < kStagedSlots; slot += 2) UNROLLED(i, 2) add_to_sums(slot + i, false);
  } else {
    [[dont_unroll]] for (uint slot = 0; slot < min(kStagedSlots, end - first); ++slot) add_to_sums(slot, true);
  }
  if (LANE >= kQueries) return;
  [[dont_unroll]] for (uint slot = 0; slot < kStagedSlots; slot += 4) UNROLLED(i, 4)
    segment_total = with_weight(segment_total, staged_rows[(slot + i) * kQueryRows + LANE / 4][LANE % 4]);
}

// Sums the segment's values times their softmax weights, and merges that sum into the running outputs.
void accumulate_values(uint start) {
  const uint from = max(begin, start) / kStagedSlots * kStagedSlots;
  const uint stop = min(end, start + kSegmentLength);
  FOR_OWN_OUTPUTS sums[q][v] = vec4(0);
  segment_total = 0;
  fetch_values(from);
  for (uint first = from; first < stop; first += kStagedSlots) {
    stage_values(first);
    if (first + kStagedSlots < stop) fetch_values(first + kStagedSlots);
    add_staged_values(first);
  }
  FOR_OWN_OUTPUTS UNROLLED(i, 4)
    outputs[q][v][i] = merge_sums(outputs[q][v][i], sums[q][v][i], factors[4 * QUERY_ROW + q]);
  if (LANE < kQueries) total = merge_sums(total, segment_total, factors[LANE]);
}

void main() {
  if (!find_work()) return;
  init_queries();
  FOR_OWN_OUTPUTS outputs[q][v] = vec4(0);
  for (uint start = first_slot; start < end; start += kSegmentLength) {
    find_pages(start);
    compute_scores(start);
    find_max_scores(start);
    compute_weights(start);
    accumulate_values(start);
  }
  if (LANE < kQueries) write_summary(LANE, max_score, total);
  FOR_OWN_OUTPUTS write_outputs(4 * QUERY_ROW + q, own_quad(v), outputs[q][v]);
}
