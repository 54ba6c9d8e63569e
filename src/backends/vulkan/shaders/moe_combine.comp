// The end of an MoE op: sums the outputs of a token's active experts, each times its gate weight.
#version 460
#include "common.glsl"
#include "elementwise.glsl"

layout(constant_id = 2) const uint kActive = 1;

layout(push_constant) uniform Arguments { Epilogue epilogue; };
layout(binding = 4) readonly buffer Routed { float routed[]; };  // [row][kActive][width]
layout(binding = 5) readonly buffer Choices { ExpertChoice choices[]; };

void main() {
  if (!has_row(epilogue, ROW)) return;
  UNROLLED(i, kLaneValues) lane_values[i] = 0;
  for (uint rank = 0; rank < kActive; ++rank) {
    const uint row = ROW * kActive + rank;
    UNROLLED(i, kLaneValues)
      lane_values[i] = fma(choices[row].gate_weight, routed[row_start(row, epilogue.width) + own_index(epilogue, i)],
                           lane_values[i]);
  }
  finish_range(epilogue);
}
