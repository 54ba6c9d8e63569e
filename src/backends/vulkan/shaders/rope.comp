// Rope.
#version 460
#include "common.glsl"
#include "own_part.glsl"

layout(push_constant) uniform Arguments { RopeArguments the; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Angles { float angles[]; };

#include "rope.glsl"

void main() {
  if (!has_row(the.outlet, ROW)) return;
  UNROLLED(i, kOwn) {
    const uint index = own_index(the.outlet, i);
    const uint dimension = index % the.head_size;
    own[i] = turned(ROW, row_start(ROW, the.outlet.width) + index - dimension, dimension, the.pair_count);
  }
  emit_own_part(the.outlet);
}
