// Computes activation(input) * factor * multiplier, element by element. It serves ops::Add, ops::Scale, ops::Clamp and
// ops::Gate, the activation after a GEMM, and the quantization of activations where no other shader can fuse it.
#version 460
#include "common.glsl"
#include "activations.glsl"
#include "elementwise.glsl"

layout(push_constant) uniform Arguments { PointwiseArguments args; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Multipliers { float multipliers[]; };

// Unlike clamp(), this keeps a NaN.
float clamped(float x) { return x < args.lowest ? args.lowest : x > args.highest ? args.highest : x; }

void main() {
  if (!has_row(args.epilogue, ROW)) return;
  float own_multipliers[kLaneValues];
  UNROLLED(i, kLaneValues) {
    const uint index = own_index(args.epilogue, i);
    lane_values[i] = inputs[row_start(ROW, args.input_width) + min(index, args.input_width - 1)];
    own_multipliers[i] = args.multiplies != 0 ? multipliers[row_start(ROW, args.epilogue.width) + index] : 1;
  }
  UNROLLED(i, kLaneValues) {
    lane_values[i] = activate(args.activation, args.limit, lane_values[i]) * args.factor;
    if (args.multiplies != 0) lane_values[i] = gated(args.activation, args.limit, lane_values[i], own_multipliers[i]);
    if (args.clamps != 0) lane_values[i] = clamped(lane_values[i]);
  }
  finish_range(args.epilogue);
}
