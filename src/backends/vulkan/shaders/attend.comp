// Attention of some queries over one segment of one stored head. The grid is [segment][band][stored head][chunk].
//
// A band's queries are its tokens' heads that share the stored head, and a chunk is kQueries of them. Lanes own keys
// while they score, and dimensions while they mix values. The batch-size switch is kQueries and kMixed: a lone token
// reads the pages as they are stored, and a prompt widens each key and value once for many queries.
#version 460
#include "common.glsl"
#include "sheet.glsl"
#include "sight.glsl"

layout(constant_id = 0) const uint kQueries = 1;  // at most 16
layout(constant_id = 1) const uint kMixed = 1;    // queries that a lane mixes values for
layout(constant_id = 2) const uint kKeyType = 0;
layout(constant_id = 3) const uint kValueType = 0;

const uint kLanes = 128;
const uint kOwnKeys = kSegmentLength / kLanes;
const uint kStagedQuads = 16;
const uint kSearchers = 8;  // for each query's largest score
const float kHidden = -1;

layout(local_size_x = kLanes) in;
layout(push_constant) uniform Arguments { AttendArguments the; };
layout(binding = 1) writeonly buffer Partials { vec4 partials[]; };
layout(binding = 2) readonly buffer Queries { float queries[]; };
layout(binding = 3) readonly buffer Rows { StepRow rows[]; };
layout(binding = 4) readonly buffer Order { uint order[]; };
layout(binding = 5) readonly buffer Bands { Band bands[]; };
layout(binding = 6) readonly buffer Tables { uvec2 tables[]; };

struct Query {
  uint row;
  uint head;
  uint begin;  // the slots of the segment that it sees; none if nothing wants it
  uint end;
};

shared Query chunk[kQueries];
shared uvec2 pages[kSegmentLength / kSheetSlots];
shared vec4 staged[kQueries][kStagedQuads];
shared float weights[kQueries][kSegmentLength + 1];
shared float largest[kQueries][kSearchers];

uint stored_head;
uint begin;  // the slots of the segment that any query sees. No other is read.
uint end;

#define FOR_OWN_SCORES [[unroll]] for (uint q = 0; q < kQueries; ++q) [[unroll]] for (uint k = 0; k < kOwnKeys; ++k)

bool sees(Query query, uint slot) { return slot >= query.begin && slot < query.end; }

// Returns false if there is nothing to do.
bool find_work() {
  if (gl_WorkGroupID.y >= counts[the.counted_bands]) return false;
  const Band band = bands[gl_WorkGroupID.y];
  const uint sharers = the.heads_per_store_head;
  const uint first_query = gl_WorkGroupID.x % the.chunks_per_band * kQueries;
  const uint last_token = min((first_query + kQueries - 1) / sharers, band.token_count - 1);
  if (first_query / sharers > last_token || order[band.first_token + last_token] >= counts[the.counted]) return false;

  const StepRow lead = rows[order[band.first_token]];
  const uint start = (first_segment(the.sight, lead) + gl_WorkGroupID.z) * kSegmentLength;
  const uint stop = start + kSegmentLength;
  stored_head = gl_WorkGroupID.x / the.chunks_per_band;
  begin = clamp(first_visible(the.sight, lead.slot + first_query / sharers), start, stop) - start;
  end = clamp(visible_end(the.sight, lead, lead.slot + last_token), start, stop) - start;
  if (begin >= end) return false;

  if (LANE < kQueries) {
    const uint token = (first_query + LANE) / sharers;
    const uint row = order[band.first_token + min(token, last_token)];
    const bool is_wanted = token <= last_token && row < counts[the.counted];
    chunk[LANE] = Query(is_wanted ? row : 0, stored_head * sharers + (first_query + LANE) % sharers,
                        clamp(first_visible(the.sight, lead.slot + token), start, stop) - start,
                        is_wanted ? clamp(visible_end(the.sight, lead, lead.slot + token), start, stop) - start : 0);
  }
  if (LANE >= begin / kSheetSlots && LANE * kSheetSlots < end)
    pages[LANE] = tables[rows[order[band.first_token]].tables[the.group] + start / kSheetSlots + LANE];
  return true;
}

void stage_queries(uint first_quad) {
  for (uint i = LANE; i < kQueries * kStagedQuads; i += kLanes) {
    const Query query = chunk[i / kStagedQuads];
    const uint start = row_start(query.row, the.sight.head_count * the.query_size) + query.head * the.query_size;
    const uint first = 4 * (first_quad + i % kStagedQuads);
    vec4 quad;
    [[unroll]] for (uint j = 0; j < 4; ++j) quad[j] = first + j < the.query_size ? queries[start + first + j] : 0;
    staged[i / kStagedQuads][i % kStagedQuads] = quad;
  }
}

// Leaves the scores in `weights`, as powers of two.
void score() {
  SlotCells keys[kOwnKeys];
  [[unroll]] for (uint k = 0; k < kOwnKeys; ++k) {
    const uint slot = clamp(LANE + k * kLanes, begin, end - 1);
    keys[k] = cells_of(the.keys, pages[slot / kSheetSlots], stored_head, slot);
  }
  precise float scores[kQueries][kOwnKeys];
  FOR_OWN_SCORES scores[q][k] = 0;
  const uint quad_count = the.keys.padded_size / 4;
  for (uint first = 0; first < quad_count; first += kStagedQuads) {
    stage_queries(first);
    barrier();
    for (uint i = 0; LANE < end && i < min(kStagedQuads, quad_count - first); ++i) {
      vec4 key[kOwnKeys];
      [[unroll]] for (uint k = 0; k < kOwnKeys; ++k) key[k] = read_quad(kKeyType, the.keys.padded_size, keys[k], first + i);
      FOR_OWN_SCORES scores[q][k] = add_products(scores[q][k], staged[q][i], key[k]);
    }
    barrier();
  }
  FOR_OWN_SCORES weights[q][LANE + k * kLanes] = scores[q][k] * the.scale;
}

void weigh() {
  if (LANE < kQueries * kSearchers) {
    const uint q = LANE / kSearchers;
    const Query query = chunk[q];
    float found = -3e38;
    for (uint slot = query.begin + LANE % kSearchers; slot < query.end; slot += kSearchers)
      found = max(found, weights[q][slot]);
    largest[q][LANE % kSearchers] = found;
  }
  barrier();
  if (LANE < kQueries) {
    for (uint i = 1; i < kSearchers; ++i) largest[LANE][0] = max(largest[LANE][0], largest[LANE][i]);
  }
  barrier();
  for (uint slot = begin + LANE; slot < end; slot += kLanes) {
    [[dont_unroll]] for (uint q = 0; q < kQueries; ++q) {
      precise float weight = exp2(weights[q][slot] - largest[q][0]);
      weights[q][slot] = sees(chunk[q], slot) ? weight : kHidden;
    }
  }
}

void mix_values(uint first_query, uint quad) {
  precise vec4 sums[kMixed];
  precise float totals[kMixed];
  [[unroll]] for (uint m = 0; m < kMixed; ++m) sums[m] = vec4(totals[m] = 0);
  for (uint first = begin; first < end; first = (first | kSheetSlots - 1) + 1) {
    const uvec2 page = pages[first / kSheetSlots];
    for (uint slot = first; slot < min((first | kSheetSlots - 1) + 1, end); ++slot) {
      const vec4 value = read_quad(kValueType, the.values.padded_size, cells_of(the.values, page, stored_head, slot), quad);
      [[unroll]] for (uint m = 0; m < kMixed; ++m) {
        const float weight = weights[first_query + m][slot];
        sums[m] = weight == kHidden ? sums[m] : fma(vec4(weight), value, sums[m]);
        totals[m] = weight == kHidden ? totals[m] : totals[m] + weight;
      }
    }
  }
  [[unroll]] for (uint m = 0; m < kMixed; ++m) {
    const Query query = chunk[first_query + m];
    const uint partial = partial_at(the.sight, query.row, gl_WorkGroupID.z, query.head, the.values.padded_size);
    if (query.begin < query.end) partials[partial + 1 + quad] = sums[m];
    if (query.begin < query.end && quad == 0) partials[partial] = vec4(largest[first_query + m][0], totals[m], 0, 0);
  }
}

void main() {
  if (!find_work()) return;
  barrier();
  score();
  barrier();
  weigh();
  barrier();
  const uint quad_count = the.values.padded_size / 4;
  for (uint item = LANE; item < quad_count * (kQueries / kMixed); item += kLanes)
    mix_values(item / quad_count * kMixed, item % quad_count);
}
