// Groups the routed rows by expert, so that a GEMM can multiply all of an expert's tokens together. Each lane counts
// its share of the rows, and a prefix sum of the counts tells it where to write. The grid is [expert].
#version 460
#include "common.glsl"

layout(local_size_x = kRoutingLanes) in;
layout(push_constant) uniform Arguments { RoutingArguments args; };
// [expert][list_stride]: a count, then that many routed rows.
layout(binding = 1) writeonly buffer Lists { uint lists[]; };
layout(binding = 2) readonly buffer Choices { ExpertChoice choices[]; };

shared uint lane_counts[kRoutingLanes];

void main() {
  const uint expert = gl_WorkGroupID.x;
  const uint routed_rows = counts[args.count_index] * args.active_count;
  const uint begin = LANE * divide_up(routed_rows, kRoutingLanes);
  const uint end = min(begin + divide_up(routed_rows, kRoutingLanes), routed_rows);

  uint count = 0;
  for (uint row = begin; row < end; ++row) count += uint(choices[row].expert == expert);
  lane_counts[LANE] = count;
  barrier();

  count = 0;
  for (uint lane = 0; lane < LANE; ++lane) count += lane_counts[lane];
  for (uint row = begin; row < end; ++row) {
    if (choices[row].expert == expert) lists[expert * args.list_stride + ++count] = row;
  }
  if (LANE == kRoutingLanes - 1) lists[expert * args.list_stride] = count;
}
