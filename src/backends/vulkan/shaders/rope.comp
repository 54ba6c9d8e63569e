// Rope. The host works out each row's cosines and sines, in double precision.
#version 460
#include "common.glsl"
#include "emit.glsl"

layout(push_constant) uniform Arguments { RopeArguments the; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Angles { float angles[]; };

float result_at(uint row, uint index) {
  const uint place = row_start(row, the.outlet.width) + index;
  const uint dimension = index % the.head_size;
  if (dimension >= 2 * the.pair_count) return inputs[place];
  const bool is_first = dimension < the.pair_count;
  const uint angle = row_start(row, 2 * the.pair_count) + (is_first ? dimension : dimension - the.pair_count);
  const float twin = is_first ? -inputs[place + the.pair_count] : inputs[place - the.pair_count];
  return inputs[place] * angles[angle] + twin * angles[angle + the.pair_count];
}

void main() { emit_own_part(the.outlet); }
