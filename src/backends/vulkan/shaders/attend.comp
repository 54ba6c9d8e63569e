// Flash attention in 32-bit floats, for any cache type and head size. Lanes own keys while they score, and dimensions
// while they mix values. A lone token has few queries, and a prompt widens each key and value once for many.
#version 460
#include "common.glsl"
#include "attention.glsl"

layout(constant_id = 5) const uint kMixed = 1;  // queries that a lane mixes values for
layout(constant_id = 6) const uint kTasks = 1;  // a lane's; each is four dimensions of kMixed queries

const uint kOwnKeys = kSegmentLength / kLanes;
const uint kStagedQuads = 16;
const uint kReadsAtOnce = kMixed == 1 ? 8 : 2;
const uint kSearchers = 8;  // for each query's largest score
const float kHidden = -1;

shared uvec2 pages[kSegmentLength / kSheetSlots];
shared vec4 staged[kQueries][kStagedQuads];
shared float weights[kQueries][kSegmentLength + 4];
shared float found[kQueries][kSearchers];
shared vec2 factors[kQueries];

float largest = kNoScore;  // of query LANE so far
vec4 outputs[kTasks][kMixed];
float totals[kTasks][kMixed];

#define FOR_OWN_SCORES UNROLLED(q, kQueries) UNROLLED(k, kOwnKeys)

// A slot that no query sees reads as one that some do.
SlotCells cells_in(Sheet sheet, uint wanted) {
  const uint slot = clamp(wanted, begin, end - 1);
  return cells_of(sheet, pages[slot % kSegmentLength / kSheetSlots], stored_head, slot);
}

// Leaves the scores in `weights`, as powers of two.
void score(uint start) {
  SlotCells keys[kOwnKeys];
  UNROLLED(k, kOwnKeys) keys[k] = cells_in(the.keys, start + LANE + k * kLanes);
  precise float scores[kQueries][kOwnKeys];
  FOR_OWN_SCORES scores[q][k] = 0;
  const uint quad_count = the.keys.padded_size / 4;
  for (uint first = 0; first < quad_count; first += kStagedQuads) {
    for (uint i = LANE; i < kQueries * kStagedQuads; i += kLanes)
      staged[i / kStagedQuads][i % kStagedQuads] = query_quad(i / kStagedQuads, first + i % kStagedQuads);
    barrier();
    [[dont_unroll]] for (uint next = 0; start + LANE < end && next < min(kStagedQuads, quad_count - first); next += kReadsAtOnce) {
      UNROLLED(i, kReadsAtOnce) {
        vec4 key[kOwnKeys];
        UNROLLED(k, kOwnKeys) key[k] = read_quad(kKeyType, the.keys.padded_size, keys[k], min(first + next + i, quad_count - 1));
        FOR_OWN_SCORES scores[q][k] = add_products(scores[q][k], staged[q][next + i], key[k]);
      }
    }
    barrier();
  }
  FOR_OWN_SCORES weights[q][LANE + k * kLanes] = scores[q][k] * the.scale;
}

void weigh(uint start) {
  if (LANE < kQueries * kSearchers) {
    const uint q = LANE / kSearchers;
    const Query query = chunk[q];
    float own = kNoScore;
    for (uint slot = max(query.begin, start) + LANE % kSearchers; slot < min(query.end, start + kSegmentLength); slot += kSearchers)
      own = max(own, weights[q][slot - start]);
    found[q][LANE % kSearchers] = own;
  }
  barrier();
  if (LANE < kQueries) {
    for (uint i = 1; i < kSearchers; ++i) found[LANE][0] = max(found[LANE][0], found[LANE][i]);
    factors[LANE] = merge_factors(largest, found[LANE][0]);
  }
  barrier();
  for (uint slot = LANE; slot < kSegmentLength; slot += kLanes) {
    [[dont_unroll]] for (uint q = 0; q < kQueries; ++q) {
      precise float weight = exp2(weights[q][slot] - found[q][0]);
      weights[q][slot] = sees(chunk[q], start + slot) ? weight : kHidden;
    }
  }
}

uint quad_of(uint task) { return (task * kLanes + LANE) % (the.values.padded_size / 4); }
uint first_mixed(uint task) { return (task * kLanes + LANE) / (the.values.padded_size / 4) * kMixed; }

void mix_values(uint start, uint task) {
  const uint first = first_mixed(task);
  const uint quad = quad_of(task);
  precise vec4 sums[kMixed];
  precise float total[kMixed];
  UNROLLED(m, kMixed) sums[m] = vec4(total[m] = 0);
  const uint stop = min(end - start, kSegmentLength);
  [[dont_unroll]] for (uint next = (max(begin, start) - start) / kReadsAtOnce * kReadsAtOnce; next < stop; next += kReadsAtOnce) {
    UNROLLED(i, kReadsAtOnce) {
      const vec4 value = read_quad(kValueType, the.values.padded_size, cells_in(the.values, start + next + i), quad);
      UNROLLED(m, kMixed) {
        const float weight = weights[first + m][next + i];
        sums[m] = weight == kHidden ? sums[m] : fma(vec4(weight), value, sums[m]);
        total[m] = weight == kHidden ? total[m] : total[m] + weight;
      }
    }
  }
  UNROLLED(m, kMixed) {
    UNROLLED(i, 4) outputs[task][m][i] = merged(outputs[task][m][i], sums[m][i], factors[first + m]);
    totals[task][m] = merged(totals[task][m], total[m], factors[first + m]);
  }
}

void write_partials() {
  if (LANE < kQueries && chunk[LANE].begin < chunk[LANE].end) partials[chunk[LANE].partial] = largest;
  for (uint task = 0; task < kTasks && first_mixed(task) < kQueries; ++task) {
    UNROLLED(m, kMixed) {
      const Query query = chunk[first_mixed(task) + m];
      if (query.begin >= query.end) continue;
      if (quad_of(task) == 0) partials[query.partial + 1] = totals[task][m];
      UNROLLED(i, 4) partials[query.partial + 4 + 4 * quad_of(task) + i] = outputs[task][m][i];
    }
  }
}

void main() {
  if (!find_work()) return;
  list_queries();
  UNROLLED(task, kTasks) UNROLLED(m, kMixed) outputs[task][m] = vec4(totals[task][m] = 0);
  for (uint start = first_slot; start < end; start += kSegmentLength) {
    if (LANE < kSegmentLength / kSheetSlots) pages[LANE] = page_of(clamp(start + LANE * kSheetSlots, begin, end - 1));
    barrier();
    score(start);
    barrier();
    weigh(start);
    barrier();
    for (uint task = 0; task < kTasks && first_mixed(task) < kQueries; ++task) mix_values(start, task);
    barrier();
  }
  write_partials();
}
