// Merges a pass's partials into a head's, and after the last pass makes that the result. A long run's are merged already.
// The grid is [row][head].
#version 460
#include "common.glsl"
#include "emit.glsl"
#include "hadamard.glsl"
#include "sight.glsl"

layout(push_constant) uniform Arguments { MergeArguments the; };
layout(binding = 4) buffer Merged { float heads[]; };
layout(binding = 5) readonly buffer Partials { float partials[]; };
layout(binding = 6) readonly buffer Rows { StepRow rows[]; };
layout(binding = 7) readonly buffer Sinks { float sinks[]; };

#define HEAD gl_WorkGroupID.x

const uint kReadsAtOnce = 16;

float largest = kNoScore;
float total = 0;

uint own_dimension(uint i) { return index_in(0, the.values.padded_size, i); }

void merge_pass(StepRow row) {
  const uint first = first_segment(the.sight, row);
  const uint end = min(divide_up(visible_end(the.sight, row, row.slot), kSegmentLength), first + the.sight.segment_count);
  [[dont_unroll]] for (uint next = max(first_visible(the.sight, row.slot) / kSegmentLength, first); next < end; next += kReadsAtOnce) {
    vec2 summaries[kReadsAtOnce];
    float values[kReadsAtOnce][kOwn];
    UNROLLED(s, kReadsAtOnce) {
      const uint partial = partial_at(the.sight, row.short_row, min(next + s, end - 1) - first, HEAD, the.values.padded_size);
      summaries[s] = vec2(partials[partial], partials[partial + 1]);
      UNROLLED(i, kOwn) values[s][i] = partials[partial + 4 + own_dimension(i)];
    }
    UNROLLED(s, kReadsAtOnce) {
      // Past the end, both factors leave all as it is.
      const bool exists = next + s < end;
      const vec2 factors = exists ? merge_factors(largest, summaries[s].x) : vec2(1, 0);
      total = merged(total, summaries[s].y, factors);
      UNROLLED(i, kOwn) own[i] = merged(own[i], values[s][i], factors);
    }
  }
}

void main() {
  if (!has_row(the.outlet, ROW)) return;
  const StepRow row = rows[ROW];
  const bool is_merged = row.short_row == kInLongRun;
  if (is_merged && the.is_last_pass == 0) return;
  const uint size = the.values.padded_size;
  const uint place = merged_at(the.sight, ROW, HEAD, size);

  UNROLLED(i, kOwn) own[i] = 0;
  if (is_merged || the.sight.first_segment > 0) {
    largest = heads[place];
    total = heads[place + 1];
    UNROLLED(i, kOwn) own[i] = heads[place + 4 + own_dimension(i)];
  }
  if (!is_merged) merge_pass(row);

  if (the.is_last_pass == 0) {
    groupMemoryBarrier();
    barrier();  // all have read what is replaced
    if (LANE < 2) heads[place + LANE] = LANE == 0 ? largest : total;
    UNROLLED(i, kOwn) if (i * kLanes + LANE < size) heads[place + 4 + own_dimension(i)] = own[i];
    return;
  }
  vec2 factors = vec2(1, 0);
  if (the.has_sinks != 0) factors = merge_factors(largest, sinks[HEAD] * kLog2E);
  const float factor = the.values.scale * factors.x / merged(total, 1, factors);
  UNROLLED(i, kOwn) own[i] *= factor;
  if (the.values.type >= kCacheQ8) {
    UNROLLED(i, kOwn) head[i * kLanes + LANE] = own[i];
    rotate_head(size);
    UNROLLED(i, kOwn) own[i] = head[i * kLanes + LANE];
  }
  emit(the.outlet, HEAD * the.values.size, (HEAD + 1) * the.values.size);
}
