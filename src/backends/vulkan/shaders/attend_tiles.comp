// Flash attention on the matrix units, with 16-bit operands and 32-bit sums. Queries are the columns of every tile, so a
// lone token and a prompt take the same instructions, and a query's bits do not depend on its neighbours.
//
// For the scores, each subgroup has its own keys of a segment; for the results, its own dimensions of the values. It
// reads them half a segment ahead, and passes them through its own shared memory a slice at a time.
//
// A tile cannot select, so a hidden slot gets a weight of zero. remember.comp sees to it that all values are finite.
#version 460
#include "common.glsl"
#include "attention.glsl"
#define SUM float
#include "tiles.glsl"

layout(constant_id = 5) const uint kKeySize = 32;  // padded; both are multiples of 8
layout(constant_id = 6) const uint kValueSize = 32;

const uint kQueryTiles = kQueries / kN;
const uint kOwnKeys = kSegmentLength / kSubgroups;
const uint kKeyTiles = kOwnKeys / kM;
const uint kValueTiles = (kValueSize + kSubgroups * kM - 1) / (kSubgroups * kM);
const uint kOwnDimensions = kValueTiles * kM;  // at most 32

// An octet is 8 halves, as a uvec4. An odd number of them in a row keeps rows out of each other's banks.
const uint kKeySlices = (kKeySize + 31) / 32;  // of 32 dimensions
const uint kValueSlices = kSubgroups;          // of kOwnKeys slots
const uint kSliceStride = 5;
const uint kQueryStride = 4 * kKeySlices + 1;
const uint kWeightStride = kQueries / 8 | 1;
const uint kScoreStride = kQueries / 4 + 2;
const uint kScoreRows = kSubgroups * kM;
const uint kSharedQuads = kScoreRows * kScoreStride > kSegmentLength * kWeightStride ? kScoreRows * kScoreStride
                                                                                   : kSegmentLength * kWeightStride;

shared uvec4 staged_queries[kQueries * kQueryStride];
shared uvec4 slices[kSegmentLength * kSliceStride];
shared uvec4 exchanged[kSharedQuads];  // first candidates for the largest scores, and then the weights as [slot][query]
shared float of_queries[3 * kQueries];  // the segment's largest scores, and both merge factors

#define OWN_LANE gl_SubgroupInvocationID

// ---- Keys and values ----

const uint kKeyOctets = kOwnKeys * 4 / kSubgroupSize;  // that a lane has of each slice
const uint kValueOctets = kOwnKeys * (kOwnDimensions / 8) / kSubgroupSize;

uvec4 fetched_keys[kKeySlices][kKeyOctets];
uvec4 fetched_values[kValueSlices][kValueOctets];

uvec2 as_halves(vec4 numbers) { return uvec2(packHalf2x16(numbers.xy), packHalf2x16(numbers.zw)); }

uvec2 read_halves(uint type, uint size, SlotCells cells, uint quad) {
  return type == kCacheF16 ? WordPairs(cells.page).at[place_of(cells, quad)] : as_halves(read_quad(type, size, cells, quad));
}

// Past a head's end it reads as the last, which meets zeros or is not written.
uvec4 read_octet(uint type, uint size, SlotCells cells, uint wanted) {
  const uint octet = min(wanted, size / 8 - 1);
  if (type == kCacheF16 && cells.step == 1) return WordQuads(cells.page).at[cells.first / 2 + octet];
  return uvec4(read_halves(type, size, cells, 2 * octet), read_halves(type, size, cells, 2 * octet + 1));
}

// A slot that no query sees reads as one that some do.
uint seen_slot(uint slot) { return clamp(slot, begin, end - 1); }

// As (slot, octet) in a slice. Neighbouring lanes read neighbouring cells.
uvec2 key_place(uint i) { return uvec2(OWN_LANE % kOwnKeys, (i * kSubgroupSize + OWN_LANE) / kOwnKeys); }
uvec2 value_place(uint i) { return uvec2((i * kSubgroupSize + OWN_LANE) / (kOwnDimensions / 8), OWN_LANE % (kOwnDimensions / 8)); }

// Of a segment.
uvec2 pages[kSegmentLength / kSheetSlots];

void find_pages(uint start) { UNROLLED(i, kSegmentLength / kSheetSlots) pages[i] = page_of(seen_slot(start + i * kSheetSlots)); }

void fetch_keys(uint start, uint slice) {
  const uint first = gl_SubgroupID * kOwnKeys;
  const uvec2 page = first < kSheetSlots ? pages[0] : pages[kSegmentLength / kSheetSlots - 1];
  SlotCells cells = cells_of(the.keys, page, stored_head, seen_slot(start + first + key_place(0).x));
  cells.step = kSheetSlots;  // as it is, but now known to the compiler
  UNROLLED(i, kKeyOctets) fetched_keys[slice][i] = read_octet(kKeyType, kKeySize, cells, 4 * slice + key_place(i).y);
}

void fetch_values(uint start, uint slice) {
  UNROLLED(i, kValueOctets) {
    const uint slot = seen_slot(start + slice * kOwnKeys + value_place(i).x);
    SlotCells cells = cells_of(the.values, pages[slice * kOwnKeys / kSheetSlots], stored_head, slot);
    cells.step = 1;
    const uint octet = gl_SubgroupID * kOwnDimensions / 8 + value_place(i).y;
    fetched_values[slice][i] = read_octet(kValueType, kValueSize, cells, octet);
  }
}

uint in_slice(uvec2 place) { return (gl_SubgroupID * kOwnKeys + place.x) * kSliceStride + place.y; }

// ---- A segment ----

#define FOR_OWN_SCORES UNROLLED(k, kKeyTiles) UNROLLED(q, kQueryTiles)
#define FOR_OWN_OUTPUTS UNROLLED(v, kValueTiles) UNROLLED(q, kQueryTiles)

const uint kTotalTiles = (kQueryTiles + kSubgroups - 1) / kSubgroups;

SUMS scores[kKeyTiles][kQueryTiles];
SUMS outputs[kValueTiles][kQueryTiles];
SUMS totals[kTotalTiles];  // of the weights; subgroups take turns at the tiles of queries
float largest = kNoScore;  // of query LANE so far

uint total_tile(uint i) { return (i * kSubgroups + gl_SubgroupID) % kQueryTiles; }

void score(uint start) {
  FOR_OWN_SCORES scores[k][q] = SUMS(0);
  UNROLLED(slice, kKeySlices) {
    subgroupBarrier();
    UNROLLED(i, kKeyOctets) slices[in_slice(key_place(i))] = fetched_keys[slice][i];
    subgroupBarrier();
    UNROLLED(next, kValueSlices) if (next * kKeySlices / kValueSlices == slice) fetch_values(start, next);
    UNROLLED(step, 32 / kK) {
      LEFT_TILE(float16_t) keys[kKeyTiles];
      UNROLLED(k, kKeyTiles) coopMatLoad(keys[k], slices, in_slice(uvec2(k * kM, step * kK / 8)), kSliceStride, BY_ROW);
      UNROLLED(q, kQueryTiles) {
        RIGHT_TILE(float16_t) asking;
        coopMatLoad(asking, staged_queries, q * kN * kQueryStride + 4 * slice + step * kK / 8, kQueryStride, BY_COLUMN);
        UNROLLED(k, kKeyTiles) scores[k][q] = coopMatMulAdd(keys[k], asking, scores[k][q]);
      }
    }
  }
  FOR_OWN_SCORES UNROLLED(e, kOwnElements) {
    precise float in_powers_of_two = scores[k][q][e] * the.scale;
    scores[k][q][e] = in_powers_of_two;
  }
}

void hide_unseen(uint start) {
  const uint first_end = visible_end(the.sight, band.lead, band.lead.slot + first_query / the.heads_per_store_head);
  if (start >= first_visible(the.sight, band.lead.slot + last_token) && start + kSegmentLength <= first_end) return;
  SUMS rows, columns;
  places_in_tile(rows, columns);
  UNROLLED(q, kQueryTiles) UNROLLED(e, kOwnElements) {
    const Query query = chunk[q * kN + uint(columns[e])];
    const uint slot = start + gl_SubgroupID * kOwnKeys + uint(rows[e]);
    UNROLLED(k, kKeyTiles) scores[k][q][e] = sees(query, slot + k * kM) ? scores[k][q][e] : -1.0 / 0.0;
  }
}

void find_largest() {
  barrier();  // all have read the last weights
  UNROLLED(q, kQueryTiles) {
    SUMS candidates = scores[0][q];
    UNROLLED(k, kKeyTiles - 1) UNROLLED(e, kOwnElements) candidates[e] = max(candidates[e], scores[k + 1][q][e]);
    coopMatStore(candidates, exchanged, gl_SubgroupID * kM * kScoreStride + q * kN / 4, kScoreStride, BY_ROW);
  }
  barrier();
  if (LANE < kQueries) {
    float found = kNoScore;
    UNROLLED(row, kScoreRows) found = max(found, uintBitsToFloat(exchanged[row * kScoreStride + LANE / 4][LANE % 4]));
    const vec2 factors = merge_factors(largest, found);
    of_queries[LANE] = found;
    of_queries[kQueries + LANE] = factors.x;
    of_queries[2 * kQueries + LANE] = factors.y;
  }
  barrier();
}

void weigh() {
  UNROLLED(q, kQueryTiles) {
    SUMS found;
    LOAD_FOR_COLUMNS(found, of_queries, q * kN);
    UNROLLED(k, kKeyTiles) {
      SUMS weights;
      UNROLLED(e, kOwnElements) {
        precise float weight = exp2(scores[k][q][e] - found[e]);
        weights[e] = weight;
      }
      const uint first = (gl_SubgroupID * kOwnKeys + k * kM) * kWeightStride + q * kN / 8;
      coopMatStore(RESULT_TILE(float16_t)(weights), exchanged, first, kWeightStride, BY_ROW);
    }
  }
  barrier();
}

RIGHT_TILE(float16_t) weights_of(uint slot, uint q) {
  RIGHT_TILE(float16_t) weights;
  coopMatLoad(weights, exchanged, slot * kWeightStride + q * kN / 8, kWeightStride, BY_ROW);
  return weights;
}

void merge_tile(inout SUMS sums, SUMS next, uint q) {
  SUMS kept, taken;
  LOAD_FOR_COLUMNS(kept, of_queries, kQueries + q * kN);
  LOAD_FOR_COLUMNS(taken, of_queries, 2 * kQueries + q * kN);
  UNROLLED(e, kOwnElements) sums[e] = merged(sums[e], next[e], vec2(kept[e], taken[e]));
}

// Meanwhile it fetches the next segment's keys, if there is one.
void mix_values(uint next_start) {
  SUMS sums[kValueTiles][kQueryTiles];
  FOR_OWN_OUTPUTS sums[v][q] = SUMS(0);
  UNROLLED(slice, kValueSlices) {
    subgroupBarrier();
    UNROLLED(i, kValueOctets) slices[in_slice(value_place(i))] = fetched_values[slice][i];
    subgroupBarrier();
    UNROLLED(next, kKeySlices) if (next * kValueSlices / kKeySlices == slice && next_start < end) fetch_keys(next_start, next);
    UNROLLED(step, kOwnKeys / kK) {
      LEFT_TILE(float16_t) values[kValueTiles];
      UNROLLED(v, kValueTiles) coopMatLoad(values[v], slices, in_slice(uvec2(step * kK, v * kM / 8)), kSliceStride, BY_COLUMN);
      UNROLLED(q, kQueryTiles) {
        const RIGHT_TILE(float16_t) weights = weights_of(slice * kOwnKeys + step * kK, q);
        UNROLLED(v, kValueTiles) sums[v][q] = coopMatMulAdd(values[v], weights, sums[v][q]);
      }
    }
  }
  FOR_OWN_OUTPUTS merge_tile(outputs[v][q], sums[v][q], q);

  // The weights are added up as they were rounded.
  UNROLLED(i, kTotalTiles) {
    SUMS total = SUMS(0);
    UNROLLED(step, kSegmentLength / kK) total = coopMatMulAdd(LEFT_TILE(float16_t)(1), weights_of(step * kK, total_tile(i)), total);
    merge_tile(totals[i], total, total_tile(i));
  }
}

void write_partials() {
  if (LANE < kQueries && chunk[LANE].begin < chunk[LANE].end) partials[chunk[LANE].partial] = largest;
  SUMS rows, columns;
  places_in_tile(rows, columns);
  UNROLLED(i, kTotalTiles) UNROLLED(e, kOwnElements) {
    const Query query = chunk[total_tile(i) * kN + uint(columns[e])];
    const bool is_own = rows[e] == 0 && i * kSubgroups + gl_SubgroupID < kQueryTiles;
    if (is_own && query.begin < query.end) partials[query.partial + 1] = totals[i][e];
  }
  UNROLLED(q, kQueryTiles) UNROLLED(e, kOwnElements) {
    const Query query = chunk[q * kN + uint(columns[e])];
    UNROLLED(v, kValueTiles) {
      const uint dimension = gl_SubgroupID * kOwnDimensions + v * kM + uint(rows[e]);
      if (query.begin < query.end && dimension < kValueSize) partials[query.partial + 4 + dimension] = outputs[v][q][e];
    }
  }
}

void main() {
  if (!find_work()) return;
  find_pages(first_slot);
  list_queries();
  UNROLLED(slice, kKeySlices) fetch_keys(first_slot, slice);
  for (uint i = LANE; i < kQueries * 4 * kKeySlices; i += kLanes) {
    const uint query = i / (4 * kKeySlices);
    const uint octet = i % (4 * kKeySlices);
    staged_queries[query * kQueryStride + octet] =
        uvec4(as_halves(query_quad(query, 2 * octet)), as_halves(query_quad(query, 2 * octet + 1)));
  }
  prepare_tiles();

  FOR_OWN_OUTPUTS outputs[v][q] = SUMS(0);
  UNROLLED(i, kTotalTiles) totals[i] = SUMS(0);
  [[dont_unroll]] for (uint start = first_slot; start < end; start += kSegmentLength) {
    score(start);
    find_pages(start + kSegmentLength);
    hide_unseen(start);
    find_largest();
    weigh();
    mix_values(start + kSegmentLength);
  }
  write_partials();
}
