// Lists each expert's routed rows, so that it can multiply them as one tile. The grid is [expert].
#version 460
#include "common.glsl"

layout(local_size_x = kRoutingLanes) in;
layout(push_constant) uniform Arguments { RoutingArguments the; };
layout(binding = 1) writeonly buffer Lists { uint lists[]; };
layout(binding = 2) readonly buffer Choices { Choice choices[]; };

shared uint found[kRoutingLanes];

void main() {
  const uint expert = gl_WorkGroupID.x;
  const uint routed_rows = counts[the.counted] * the.active_count;
  const uint begin = LANE * divide_up(routed_rows, kRoutingLanes);
  const uint end = min(begin + divide_up(routed_rows, kRoutingLanes), routed_rows);

  uint count = 0;
  for (uint row = begin; row < end; ++row) count += uint(choices[row].expert == expert);
  found[LANE] = count;
  barrier();

  count = 0;
  for (uint lane = 0; lane < LANE; ++lane) count += found[lane];
  for (uint row = begin; row < end; ++row) {
    if (choices[row].expert == expert) lists[expert * the.list_stride + ++count] = row;
  }
  if (LANE == kRoutingLanes - 1) lists[expert * the.list_stride] = count;
}
