// Adds a pass's partials to a head's running one, and after the last pass makes that the result. A lane owns four
// dimensions. The grid is [row][head].
#version 460
#include "common.glsl"
#include "emit.glsl"
#include "hadamard.glsl"
#include "sight.glsl"

layout(push_constant) uniform Arguments { MergeArguments the; };
layout(binding = 4) buffer Running { vec4 running[]; };
layout(binding = 5) readonly buffer Partials { vec4 partials[]; };
layout(binding = 6) readonly buffer Rows { StepRow rows[]; };
layout(binding = 7) readonly buffer Sinks { float sinks[]; };

float result_at(uint row, uint index) { return head[index - gl_WorkGroupID.x * the.values.size]; }

void main() {
  const uint row = gl_WorkGroupID.y;
  if (row >= row_count(the.outlet)) return;
  const uint query_head = gl_WorkGroupID.x;
  const uint size = the.values.padded_size;
  const uint quad = min(LANE, size / 4 - 1);
  const uint own = (row * the.sight.head_count + query_head) * (size / 4 + 1);

  precise float largest = the.has_sinks != 0 ? sinks[query_head] * kLog2E : -3e38;
  precise float total = the.has_sinks;
  precise vec4 sum = vec4(0);
  if (the.sight.first_segment > 0) largest = running[own].x, total = running[own].y, sum = running[own + 1 + quad];

  const StepRow place = rows[row];
  const uint first = first_segment(the.sight, place);
  const uint end = min(divide_up(visible_end(the.sight, place, place.slot), kSegmentLength), first + the.sight.segment_count);
  for (uint segment = max(first_visible(the.sight, place.slot) / kSegmentLength, first); segment < end; ++segment) {
    const uint partial = partial_at(the.sight, row, segment - first, query_head, size);
    const vec4 summary = partials[partial];
    precise vec2 factors = exp2(vec2(largest, summary.x) - max(largest, summary.x));
    largest = max(largest, summary.x);
    total = fma(total, factors.x, summary.y * factors.y);
    sum = fma(sum, vec4(factors.x), partials[partial + 1 + quad] * factors.y);
  }

  if (the.is_last_pass == 0) {
    memoryBarrierBuffer();
    barrier();  // all have read what is replaced
    if (LANE == quad) running[own + 1 + quad] = sum;
    if (LANE == 0) running[own] = vec4(largest, total, 0, 0);
    return;
  }
  [[unroll]] for (uint i = 0; i < 4; ++i) head[4 * LANE + i] = sum[i] * (the.values.scale / total);
  rotate_head(the.values.type >= kCacheQ8 ? size : 1);
  emit(the.outlet, row, query_head * the.values.size, (query_head + 1) * the.values.size);
}
