// Computes RoPE's cosines and sines once for each row of a step, as [row][cosines, sines][pair]. The grid is [row].
//
// An angle is reduced in integers, so it is as precise at the end of a long context as at its start. The series are
// written out because a device's own sin() and cos() may be off by 2^-11.
#version 460
#include "common.glsl"

layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments { AngleArguments args; };
layout(binding = 1) writeonly buffer Angles { float angles[]; };
layout(binding = 2) readonly buffer Tokens { StepToken tokens[]; };
layout(binding = 3) readonly buffer Frequencies { uvec2 frequencies[]; };  // turns for each position, times 2^64
layout(binding = 4) readonly buffer Axes { uint axes[]; };                 // of the position, for each frequency

const float kRadiansPerUnit = 6.283185307179586 / 4294967296.0;

// The cosine and the sine of an angle of `phase` / 2^32 turns.
vec2 cosine_and_sine(uint phase) {
  const uint quadrant = phase + (1u << 29) >> 30;
  precise float x = int(phase - (quadrant << 30)) * kRadiansPerUnit;  // within 45 degrees of the quadrant's axis
  precise vec2 square = vec2(x * x);
  precise vec2 series = vec2(-1.0 / 3628800, -1.0 / 39916800);
  series = fma(series, square, vec2(1.0 / 40320, 1.0 / 362880));
  series = fma(series, square, vec2(-1.0 / 720, -1.0 / 5040));
  series = fma(series, square, vec2(1.0 / 24, 1.0 / 120));
  series = fma(series, square, vec2(-1.0 / 2, -1.0 / 6));
  precise vec2 near = fma(series * square, vec2(1, x), vec2(1, x));
  const vec2 turned = quadrant % 2 == 0 ? near : vec2(-near.y, near.x);
  return quadrant < 2 ? turned : -turned;
}

void main() {
  const uint row = gl_WorkGroupID.y;
  if (!has_row(kAllRows, row)) return;
  const uint whole_contexts = tokens[row].position[0] / args.original_context;
  precise float magnitude = args.magnitude * (whole_contexts == 0 ? 1 : 1 + args.growth * log(1.0 + whole_contexts));
  const uint start = row_start(row, 2 * args.pair_count);
  for (uint pair = LANE; pair < args.pair_count; pair += gl_WorkGroupSize.x) {
    const uint position = tokens[row].position[axes[pair]];
    uint carried, dropped;
    umulExtended(position, frequencies[pair].x, carried, dropped);
    precise vec2 result = cosine_and_sine(position * frequencies[pair].y + carried) * magnitude;
    angles[start + pair] = result.x;
    angles[start + args.pair_count + pair] = result.y;
  }
}
