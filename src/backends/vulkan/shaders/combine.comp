// Adds up a row's routed rows, each times its share.
#version 460
#include "common.glsl"
#include "emit.glsl"

layout(push_constant) uniform Arguments { CombineArguments the; };
layout(binding = 4) readonly buffer Routed { float routed[]; };
layout(binding = 5) readonly buffer Choices { Choice choices[]; };

float result_at(uint row, uint index) {
  precise float sum = 0;
  for (uint i = row * the.active_count; i < (row + 1) * the.active_count; ++i)
    sum = fma(choices[i].share, routed[row_start(i, the.outlet.width) + index], sum);
  return sum;
}

void main() { emit_own_part(the.outlet); }
