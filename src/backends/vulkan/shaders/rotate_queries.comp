// Pads the queries and applies the Hadamard rotation, as kv_write.comp does to the keys of an integer cache, so that
// their dot products are unchanged. The grid is [row][head].
#version 460
#include "common.glsl"

layout(local_size_x = 32) in;

#include "hadamard.glsl"

layout(push_constant) uniform Arguments { RotateArguments args; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Inputs { float inputs[]; };

void main() {
  const uint row = gl_WorkGroupID.y;
  if (!has_row(args.count_index, row)) return;
  const uint from = row_start(row, args.head_count * args.size) + gl_WorkGroupID.x * args.size;
  const uint to = (row * args.head_count + gl_WorkGroupID.x) * args.padded_size;
  for (uint i = LANE; i < args.padded_size; i += gl_WorkGroupSize.x) head[i] = i < args.size ? inputs[from + i] : 0;
  rotate_head(args.padded_size);
  for (uint i = LANE; i < args.padded_size; i += gl_WorkGroupSize.x) results[to + i] = head[i];
}
