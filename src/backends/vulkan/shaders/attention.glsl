// What both attention shaders share. Their grid is [segment][band][stored head][chunk], with one segment for long runs.
//
// A band's queries are its tokens' heads that share the stored head, and a chunk is kQueries of them.
#include "sheet.glsl"
#include "sight.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint kLanes = 128;
layout(constant_id = 1) const uint kQueries = 1;
layout(constant_id = 3) const uint kKeyType = 0;
layout(constant_id = 4) const uint kValueType = 0;

layout(push_constant) uniform Arguments { AttendArguments the; };
layout(binding = 1) writeonly buffer Partials { float partials[]; };
layout(binding = 2) readonly buffer Queries { float queries[]; };
layout(binding = 3) readonly buffer Order { uint order[]; };
layout(binding = 4) readonly buffer Bands { Band bands[]; };
layout(binding = 5) readonly buffer Tables { uvec2 tables[]; };

struct Query {
  uint start;    // in `queries`
  uint partial;  // in `partials`
  uint begin;    // the workgroup's slots that it sees; none if nothing wants it
  uint end;
};

shared Query chunk[kQueries];

Band band;
uint stored_head;
uint first_query;
uint last_token;
uint begin;  // the slots that any query sees. No other is read.
uint end;
uint first_slot;  // of the first segment

bool sees(Query query, uint slot) { return slot >= query.begin && slot < query.end; }
bool is_wanted(uint token) { return the.counted == kAllRows || order[band.first_token + token] < counts[the.counted]; }

uvec2 page_of(uint slot) { return tables[(the.group == 0 ? band.lead.tables[0] : band.lead.tables[1]) + slot / kSheetSlots]; }

// Returns false if there is nothing to do.
bool find_work() {
  // Later bands see more, so they start first.
  const uint band_index = gl_NumWorkGroups.y - 1 - gl_WorkGroupID.y;
  band = bands[band_index];
  if (!has_row(the.counted_bands, band_index)) return false;
  const uint sharers = the.heads_per_store_head;
  stored_head = gl_WorkGroupID.x / the.chunks_per_band;
  first_query = gl_WorkGroupID.x % the.chunks_per_band * kQueries;
  last_token = min((first_query + kQueries - 1) / sharers, band.token_count - 1);
  if (first_query / sharers > last_token || !is_wanted(last_token)) return false;

  begin = first_visible(the.sight, band.lead.slot + first_query / sharers);
  end = visible_end(the.sight, band.lead, band.lead.slot + last_token);
  if (the.counted_bands == kShortRunBands) {
    const uint start = (first_segment(the.sight, band.lead) + gl_WorkGroupID.z) * kSegmentLength;
    begin = max(begin, start);
    end = min(end, start + kSegmentLength);
  }
  first_slot = begin / kSegmentLength * kSegmentLength;
  return begin < end;
}

// The whole workgroup calls this.
void list_queries() {
  if (LANE < kQueries) {
    const uint sharers = the.heads_per_store_head;
    const uint token = min((first_query + LANE) / sharers, last_token);
    const uint head = stored_head * sharers + (first_query + LANE) % sharers;
    const uint row = order[band.first_token + token];
    const uint size = the.values.padded_size;
    const bool exists = (first_query + LANE) / sharers == token && is_wanted(token);
    chunk[LANE] = Query(row_start(exists ? row : 0, the.sight.head_count * the.query_size) + head * the.query_size,
                        the.counted_bands == kShortRunBands
                            ? partial_at(the.sight, band.lead.short_row + token, gl_WorkGroupID.z, head, size)
                            : merged_at(the.sight, row, head, size),
                        max(first_visible(the.sight, band.lead.slot + token), begin),
                        exists ? min(visible_end(the.sight, band.lead, band.lead.slot + token), end) : 0);
  }
  barrier();
}

// Past a head's end, it has zeros.
vec4 query_quad(uint query, uint quad) {
  vec4 numbers;
  UNROLLED(i, 4) numbers[i] = 4 * quad + i < the.query_size ? queries[chunk[query].start + 4 * quad + i] : 0;
  return numbers;
}
