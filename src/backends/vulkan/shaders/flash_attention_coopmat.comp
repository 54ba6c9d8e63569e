// Flash attention on cooperative matrices (tensor cores), with f16 operands and f32 accumulators. Queries are the
// columns of every fragment, so decode and prefill run the same instructions, and a query's bits do not depend on the
// other queries.
//
// For the scores, each subgroup takes its own keys of a segment. For the outputs, it takes its own dimensions of the
// values. It prefetches them into registers half a segment ahead, and passes them through its part of shared memory one
// slice at a time.
//
// A matrix product cannot skip a masked slot, so that slot gets a softmax weight of zero. Zero times infinity would be
// a NaN, so kv_write.comp makes sure that all stored values are finite.
#version 460
#include "common.glsl"
#include "flash_attention.glsl"
#define SUM float
#include "coopmat.glsl"

layout(constant_id = 5) const uint kKeySize = 32;  // the padded head sizes; both are multiples of 8
layout(constant_id = 6) const uint kValueSize = 32;

const uint kQueryFragments = kQueries / kN;
const uint kSubgroupKeys = kSegmentLength / kSubgroups;
const uint kKeyFragments = kSubgroupKeys / kM;
const uint kValueFragments = (kValueSize + kSubgroups * kM - 1) / (kSubgroups * kM);
const uint kSubgroupDimensions = kValueFragments * kM;  // at most 32

// Strides count octets: 8 f16s in a uvec4. An odd stride avoids bank conflicts in shared memory.
const uint kKeySlices = (kKeySize + 31) / 32;  // each has 32 dimensions
const uint kValueSlices = kSubgroups;          // each has kSubgroupKeys slots
const uint kSliceStride = 5;
const uint kQueryStride = 4 * kKeySlices + 1;
const uint kWeightStride = kQueries / 8 | 1;
const uint kScoreStride = kQueries / 4 + 2;
const uint kScoreRows = kSubgroups * kM;
const uint kScratchQuads = kScoreRows * kScoreStride > kSegmentLength * kWeightStride ? kScoreRows * kScoreStride
                                                                                      : kSegmentLength * kWeightStride;

shared uvec4 staged_queries[kQueries * kQueryStride];
shared uvec4 slices[kSegmentLength * kSliceStride];
shared uvec4 scratch[kScratchQuads];  // first candidates for the maximum scores, then softmax weights as [slot][query]
shared float query_stats[3 * kQueries];  // [the segment's maximum score, the two merge factors][query]

#define SUBGROUP_LANE gl_SubgroupInvocationID

// ---- Keys and values ----

const uint kKeyOctets = kSubgroupKeys * 4 / kSubgroupSize;  // octets of each slice that one lane fetches
const uint kValueOctets = kSubgroupKeys * (kSubgroupDimensions / 8) / kSubgroupSize;

uvec4 fetched_keys[kKeySlices][kKeyOctets];
uvec4 fetched_values[kValueSlices][kValueOctets];

uvec2 pack_f16(vec4 numbers) { return uvec2(packHalf2x16(numbers.xy), packHalf2x16(numbers.zw)); }

uvec2 read_f16(uint type, uint size, SlotCells cells, uint quad) {
  return type == kCacheF16 ? WordPairs(cells.page).at[place_of(cells, quad)]
                           : pack_f16(widen_quad(type, fetch_quad(type, size, cells, quad), quad));
}

// Past the end of a head, this reads the last octet. A key's is then multiplied by zeros, and a value's is not stored.
uvec4 read_octet(uint type, uint size, SlotCells cells, uint wanted) {
  const uint octet = min(wanted, size / 8 - 1);
  if (type == kCacheF16 && cells.step == 1) return WordQuads(cells.page).at[cells.first / 2 + octet];
  return uvec4(read_f16(type, size, cells, 2 * octet), read_f16(type, size, cells, 2 * octet + 1));
}

// A slot outside the workgroup's range is clamped into it, so that no unwritten slot is read.
uint clamped_slot(uint slot) { return clamp(slot, begin, end - 1); }

// The (slot, octet) in a slice that a lane fetches. Neighbouring lanes read neighbouring cells.
uvec2 key_place(uint i) {
  const uint place = i * kSubgroupSize + SUBGROUP_LANE % kSubgroupSize;
  return uvec2(place % kSubgroupKeys, place / kSubgroupKeys);
}
uvec2 value_place(uint i) {
  const uint place = i * kSubgroupSize + SUBGROUP_LANE % kSubgroupSize;
  return uvec2(place / (kSubgroupDimensions / 8), place % (kSubgroupDimensions / 8));
}

// The addresses of the current segment's pages.
uvec2 pages[kSegmentLength / kPageSlots];

void find_pages(uint start) {
  UNROLLED(i, kSegmentLength / kPageSlots) pages[i] = page_of(clamped_slot(start + i * kPageSlots));
}

void fetch_keys(uint start, uint slice) {
  const uint first = gl_SubgroupID * kSubgroupKeys;
  const uvec2 page = first < kPageSlots ? pages[0] : pages[kSegmentLength / kPageSlots - 1];
  UNROLLED(i, kKeyOctets) {
    SlotCells cells = cells_of(args.keys, page, kv_head, clamped_slot(start + first + key_place(i).x));
    cells.step = kPageSlots;  // the same value as before, but now a compile-time constant
    fetched_keys[slice][i] = read_octet(kKeyType, kKeySize, cells, 4 * slice + key_place(i).y);
  }
}

void fetch_values(uint start, uint slice) {
  UNROLLED(i, kValueOctets) {
    const uint slot = clamped_slot(start + slice * kSubgroupKeys + value_place(i).x);
    SlotCells cells = cells_of(args.values, pages[slice * kSubgroupKeys / kPageSlots], kv_head, slot);
    cells.step = 1;
    const uint octet = gl_SubgroupID * kSubgroupDimensions / 8 + value_place(i).y;
    fetched_values[slice][i] = read_octet(kValueType, kValueSize, cells, octet);
  }
}

uint in_slice(uvec2 place) { return (gl_SubgroupID * kSubgroupKeys + place.x) * kSliceStride + place.y; }

// ---- One segment ----

#define FOR_OWN_SCORES UNROLLED(k, kKeyFragments) UNROLLED(q, kQueryFragments)
#define FOR_OWN_OUTPUTS UNROLLED(v, kValueFragments) UNROLLED(q, kQueryFragments)

const uint kTotalFragments = (kQueryFragments + kSubgroups - 1) / kSubgroups;

SUMS scores[kKeyFragments][kQueryFragments];
SUMS outputs[kValueFragments][kQueryFragments];
SUMS totals[kTotalFragments];  // the softmax denominators; query fragments are dealt to the subgroups round-robin
float max_score = kNoScore;    // the running maximum of query number LANE

uint total_fragment(uint i) { return (i * kSubgroups + gl_SubgroupID) % kQueryFragments; }

// Computes the scaled scores, K Q, as exponents of two. Meanwhile it prefetches the segment's values.
void compute_scores(uint start) {
  FOR_OWN_SCORES scores[k][q] = SUMS(0);
  UNROLLED(slice, kKeySlices) {
    subgroupBarrier();
    UNROLLED(i, kKeyOctets) slices[in_slice(key_place(i))] = fetched_keys[slice][i];
    subgroupBarrier();
    UNROLLED(next, kValueSlices) if (next * kKeySlices / kValueSlices == slice) fetch_values(start, next);
    UNROLLED(step, 32 / kK) {
      A_FRAGMENT(float16_t) keys[kKeyFragments];
      UNROLLED(k, kKeyFragments)
        coopMatLoad(keys[k], slices, in_slice(uvec2(k * kM, step * kK / 8)), kSliceStride, BY_ROW);
      UNROLLED(q, kQueryFragments) {
        B_FRAGMENT(float16_t) query_fragment;
        coopMatLoad(query_fragment, staged_queries, q * kN * kQueryStride + 4 * slice + step * kK / 8, kQueryStride,
                    BY_COLUMN);
        UNROLLED(k, kKeyFragments) scores[k][q] = coopMatMulAdd(keys[k], query_fragment, scores[k][q]);
      }
    }
  }
  FOR_OWN_SCORES UNROLLED(e, kLaneElements) {
    precise float scaled = scores[k][q][e] * args.scale;
    scores[k][q][e] = scaled;
  }
}

// Sets masked scores to -infinity. Most segments are wholly visible to all queries, and return early.
void apply_mask(uint start) {
  if (are_visible_to_all(start, kSegmentLength)) return;
  SUMS rows, columns;
  element_coordinates(rows, columns);
  UNROLLED(q, kQueryFragments) UNROLLED(e, kLaneElements) {
    const Query query = own_queries[q * kN + uint(columns[e])];
    const uint slot = start + gl_SubgroupID * kSubgroupKeys + uint(rows[e]);
    UNROLLED(k, kKeyFragments) scores[k][q][e] = is_visible(query, slot + k * kM) ? scores[k][q][e] : -1.0 / 0.0;
  }
}

void find_max_scores() {
  barrier();  // every lane has read the previous segment's softmax weights
  UNROLLED(q, kQueryFragments) {
    SUMS candidates = scores[0][q];
    UNROLLED(k, kKeyFragments - 1) UNROLLED(e, kLaneElements) candidates[e] = max(candidates[e], scores[k + 1][q][e]);
    coopMatStore(candidates, scratch, gl_SubgroupID * kM * kScoreStride + q * kN / 4, kScoreStride, BY_ROW);
  }
  barrier();
  if (LANE < kQueries) {
    float segment_max = kNoScore;
    UNROLLED(row, kScoreRows)
      segment_max = max(segment_max, uintBitsToFloat(scratch[row * kScoreStride + LANE / 4][LANE % 4]));
    const vec2 factors = merge_factors(max_score, segment_max);
    query_stats[LANE] = segment_max;
    query_stats[kQueries + LANE] = factors.x;
    query_stats[2 * kQueries + LANE] = factors.y;
  }
  barrier();
}

// Writes exp2(score - maximum) to shared memory, as f16.
void compute_weights() {
  UNROLLED(q, kQueryFragments) {
    SUMS segment_max;
    LOAD_FOR_COLUMNS(segment_max, query_stats, q * kN);
    UNROLLED(k, kKeyFragments) {
      SUMS weights;
      UNROLLED(e, kLaneElements) {
        precise float weight = exp2(scores[k][q][e] - segment_max[e]);
        weights[e] = weight;
      }
      const uint first = (gl_SubgroupID * kSubgroupKeys + k * kM) * kWeightStride + q * kN / 8;
      coopMatStore(C_FRAGMENT(float16_t)(weights), scratch, first, kWeightStride, BY_ROW);
    }
  }
  barrier();
}

B_FRAGMENT(float16_t) weights_of(uint slot, uint q) {
  B_FRAGMENT(float16_t) weights;
  coopMatLoad(weights, scratch, slot * kWeightStride + q * kN / 8, kWeightStride, BY_ROW);
  return weights;
}

void merge_fragment(inout SUMS sums, SUMS next, uint q) {
  SUMS old_factors, new_factors;
  LOAD_FOR_COLUMNS(old_factors, query_stats, kQueries + q * kN);
  LOAD_FOR_COLUMNS(new_factors, query_stats, 2 * kQueries + q * kN);
  UNROLLED(e, kLaneElements) sums[e] = merge_sums(sums[e], next[e], vec2(old_factors[e], new_factors[e]));
}

// Multiplies the values by the softmax weights, and merges the product into the running outputs. Meanwhile it
// prefetches the next segment's keys, if there is one.
void accumulate_values(uint next_start) {
  SUMS sums[kValueFragments][kQueryFragments];
  FOR_OWN_OUTPUTS sums[v][q] = SUMS(0);
  UNROLLED(slice, kValueSlices) {
    subgroupBarrier();
    UNROLLED(i, kValueOctets) slices[in_slice(value_place(i))] = fetched_values[slice][i];
    subgroupBarrier();
    UNROLLED(next, kKeySlices)
      if (next * kValueSlices / kKeySlices == slice && next_start < end) fetch_keys(next_start, next);
    UNROLLED(step, kSubgroupKeys / kK) {
      A_FRAGMENT(float16_t) values[kValueFragments];
      UNROLLED(v, kValueFragments)
        coopMatLoad(values[v], slices, in_slice(uvec2(step * kK, v * kM / 8)), kSliceStride, BY_COLUMN);
      UNROLLED(q, kQueryFragments) {
        const B_FRAGMENT(float16_t) weights = weights_of(slice * kSubgroupKeys + step * kK, q);
        UNROLLED(v, kValueFragments) sums[v][q] = coopMatMulAdd(values[v], weights, sums[v][q]);
      }
    }
  }
  FOR_OWN_OUTPUTS merge_fragment(outputs[v][q], sums[v][q], q);

  // The denominators must add up the weights after their rounding to f16, so they are a product with a matrix of ones.
  UNROLLED(i, kTotalFragments) {
    SUMS total = SUMS(0);
    UNROLLED(step, kSegmentLength / kK)
      total = coopMatMulAdd(A_FRAGMENT(float16_t)(1), weights_of(step * kK, total_fragment(i)), total);
    merge_fragment(totals[i], total, total_fragment(i));
  }
}

void write_partials() {
  if (LANE < kQueries && own_queries[LANE].begin < own_queries[LANE].end)
    partials[own_queries[LANE].partial] = max_score;
  SUMS rows, columns;
  element_coordinates(rows, columns);
  UNROLLED(i, kTotalFragments) UNROLLED(e, kLaneElements) {
    const Query query = own_queries[total_fragment(i) * kN + uint(columns[e])];
    const bool is_own = rows[e] == 0 && i * kSubgroups + gl_SubgroupID < kQueryFragments;
    if (is_own && query.begin < query.end) partials[query.partial + 1] = totals[i][e];
  }
  UNROLLED(q, kQueryFragments) UNROLLED(e, kLaneElements) {
    const Query query = own_queries[q * kN + uint(columns[e])];
    UNROLLED(v, kValueFragments) {
      const uint dimension = gl_SubgroupID * kSubgroupDimensions + v * kM + uint(rows[e]);
      if (query.begin < query.end && dimension < kValueSize) partials[query.partial + 4 + dimension] = outputs[v][q][e];
    }
  }
}

void main() {
  if (!find_work()) return;
  find_pages(first_slot);
  init_queries();
  UNROLLED(slice, kKeySlices) fetch_keys(first_slot, slice);
  for (uint i = LANE; i < kQueries * 4 * kKeySlices; i += kLanes) {
    const uint query = i / (4 * kKeySlices);
    const uint octet = i % (4 * kKeySlices);
    staged_queries[query * kQueryStride + octet] =
        uvec4(pack_f16(padded_query_quad(query, 2 * octet)), pack_f16(padded_query_quad(query, 2 * octet + 1)));
  }
  prepare_coopmat();

  FOR_OWN_OUTPUTS outputs[v][q] = SUMS(0);
  UNROLLED(i, kTotalFragments) totals[i] = SUMS(0);
  [[dont_unroll]] for (uint start = first_slot; start < end; start += kSegmentLength) {
    compute_scores(start);
    find_pages(start + kSegmentLength);
    apply_mask(start);
    find_max_scores();
    compute_weights();
    accumulate_values(start + kSegmentLength);
  }
  write_partials();
}
