// Pads and rotates queries, as integer keys were. The grid is [row][head].
#version 460
#include "common.glsl"

layout(local_size_x = 32) in;

#include "hadamard.glsl"

layout(push_constant) uniform Arguments { RotateArguments the; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Inputs { float inputs[]; };

void main() {
  const uint row = gl_WorkGroupID.y;
  if (!has_row(the.counted, row)) return;
  const uint from = row_start(row, the.head_count * the.size) + gl_WorkGroupID.x * the.size;
  const uint to = (row * the.head_count + gl_WorkGroupID.x) * the.padded_size;
  for (uint i = LANE; i < the.padded_size; i += gl_WorkGroupSize.x) head[i] = i < the.size ? inputs[from + i] : 0;
  rotate_head(the.padded_size);
  for (uint i = LANE; i < the.padded_size; i += gl_WorkGroupSize.x) results[to + i] = head[i];
}
