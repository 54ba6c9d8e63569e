// activation(input) * factor * multiplier: Add, Scale, Gate, and the end of a Linear.
#version 460
#include "common.glsl"
#include "activations.glsl"
#include "own_part.glsl"

layout(push_constant) uniform Arguments { PointwiseArguments the; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Multipliers { float multipliers[]; };

void main() {
  if (!has_row(the.outlet, ROW)) return;
  float own_multipliers[kOwn];
  UNROLLED(i, kOwn) {
    const uint index = own_index(the.outlet, i);
    own[i] = inputs[row_start(ROW, the.input_width) + min(index, the.input_width - 1)];
    own_multipliers[i] = the.multiplies != 0 ? multipliers[row_start(ROW, the.outlet.width) + index] : 1;
  }
  UNROLLED(i, kOwn) {
    own[i] = activate(the.activation, the.limit, own[i]) * the.factor;
    if (the.multiplies != 0) own[i] = gated(the.activation, the.limit, own[i], own_multipliers[i]);
  }
  emit_own_part(the.outlet);
}
