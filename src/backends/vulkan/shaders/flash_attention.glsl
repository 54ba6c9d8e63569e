// What all flash attention shaders share: finding a workgroup's queries, and the range of slots that they attend to.
//
// The grid is [segment][query tile][KV head][workgroup of the tile]. Decode is split-K, with a workgroup for each
// segment. In prefill the grid has one segment, and each workgroup loops over all of them.
//
// A query is one head of one token. For one KV head, a tile has token_count * gqa_ratio queries, and a workgroup takes
// kQueries of them. With grouped-query attention (GQA), the heads that share a KV head thus share its reads too.
#include "page_layout.glsl"
#include "online_softmax.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint kLanes = 128;
layout(constant_id = 1) const uint kQueries = 1;
layout(constant_id = 3) const uint kKeyType = 0;
layout(constant_id = 4) const uint kValueType = 0;

layout(push_constant) uniform Arguments { AttentionArguments args; };
layout(binding = 1) writeonly buffer Partials { float partials[]; };  // [token][head][query_size]
layout(binding = 2) readonly buffer Queries { float queries[]; };
layout(binding = 2) readonly buffer QueryQuads { vec4 query_quads[]; };
layout(binding = 3) readonly buffer Order { uint order[]; };  // each token's row
layout(binding = 4) readonly buffer QueryTiles { QueryTile tiles[]; };
layout(binding = 5) readonly buffer PageTables { uvec2 page_tables[]; };  // page addresses

struct Query {
  uint start;    // offset in `queries`
  uint partial;  // offset in `partials`
  uint begin;    // the workgroup's slots that this query attends to; empty if its result is not needed
  uint end;
};

shared Query own_queries[kQueries];

QueryTile tile;
uint kv_head;
uint first_query;  // the workgroup's first query, counted within the tile
uint last_token;   // its last token, likewise
uint begin;        // [begin, end) covers the slots of all the workgroup's queries, and no other slot is read
uint end;
uint first_slot;  // the start of the segment that holds `begin`

bool is_visible(Query query, uint slot) { return slot >= query.begin && slot < query.end; }

// Whether all the workgroup's queries attend to all the slots [first, first + count), which are in one of its segments.
bool are_visible_to_all(uint first, uint count) {
  return first >= first_visible(args.mask, tile.lead.slot + last_token) &&
         first + count <= visible_end(args.mask, tile.lead, tile.lead.slot + first_query / args.gqa_ratio);
}

// In the last layer, attention may be computed only for the rows that want logits.
bool is_wanted(uint token) {
  return args.count_index == kAllRows || order[tile.first_token + token] < counts[args.count_index];
}

uvec2 page_of(uint slot) {
  return page_tables[(args.group == 0 ? tile.lead.table_starts[0] : tile.lead.table_starts[1]) + slot / kPageSlots];
}

// Sets the variables above from the workgroup's place in the grid. Returns false if it has nothing to do.
bool find_work() {
  // Under a causal mask, later tiles attend to more slots, so they are started first.
  if (!has_row(args.tile_count_index, gl_WorkGroupID.y)) return false;
  tile = tiles[args.tile_count_index == kDecodeTiles ? gl_WorkGroupID.y : counts[kPrefillTiles] - 1 - gl_WorkGroupID.y];
  const uint gqa_ratio = args.gqa_ratio;
  kv_head = gl_WorkGroupID.x / args.workgroups_per_tile;
  first_query = gl_WorkGroupID.x % args.workgroups_per_tile * kQueries;
  last_token = min((first_query + kQueries - 1) / gqa_ratio, tile.token_count - 1);
  if (first_query / gqa_ratio > last_token || !is_wanted(last_token)) return false;

  begin = first_visible(args.mask, tile.lead.slot + first_query / gqa_ratio);
  end = visible_end(args.mask, tile.lead, tile.lead.slot + last_token);
  if (args.tile_count_index == kDecodeTiles) {
    const uint start = (first_segment(args.mask, tile.lead) + gl_WorkGroupID.z) * kSegmentLength;
    begin = max(begin, start);
    end = min(end, start + kSegmentLength);
  }
  first_slot = begin / kSegmentLength * kSegmentLength;
  return begin < end;
}

// Fills own_queries. The whole workgroup must call this.
void init_queries() {
  if (LANE < kQueries) {
    const uint gqa_ratio = args.gqa_ratio;
    const uint token = min((first_query + LANE) / gqa_ratio, last_token);
    const uint head = kv_head * gqa_ratio + (first_query + LANE) % gqa_ratio;
    const uint row = order[tile.first_token + token];
    const uint size = args.values.padded_size;
    const bool exists = (first_query + LANE) / gqa_ratio == token && is_wanted(token);
    own_queries[LANE] =
        Query(row_start(exists ? row : 0, args.mask.head_count * args.query_size) + head * args.query_size,
              args.tile_count_index == kDecodeTiles
                  ? partial_at(args.mask, tile.lead.decode_row + token, gl_WorkGroupID.z, head, size)
                  : merged_at(args.mask, row, head, size),
              max(first_visible(args.mask, tile.lead.slot + token), begin),
              exists ? min(visible_end(args.mask, tile.lead, tile.lead.slot + token), end) : 0);
  }
  barrier();
}

// Four dimensions of a query, of which at least one is within the head. The others read as zeros.
vec4 query_quad(uint query, uint quad) {
  const uint start = own_queries[query].start;
  if (args.query_size % 4 == 0) return query_quads[start / 4 + quad];
  vec4 numbers = vec4(0);
  [[dont_unroll]] for (uint i = 4 * quad; i < min(4 * quad + 4, args.query_size); ++i)
    numbers = mix(numbers, vec4(queries[start + i]), equal(uvec4(i % 4), uvec4(0, 1, 2, 3)));
  return numbers;
}

vec4 padded_query_quad(uint query, uint quad) { return 4 * quad < args.query_size ? query_quad(query, quad) : vec4(0); }
