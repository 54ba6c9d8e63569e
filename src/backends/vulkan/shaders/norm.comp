// Norm. The grid is [row][run].
#version 460
#include "common.glsl"
#include "emit.glsl"

layout(push_constant) uniform Arguments { NormArguments the; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Gains { float gains[]; };
layout(binding = 6) readonly buffer Biases { float biases[]; };

const uint kCollectors = 16;

shared float lane_sums[gl_WorkGroupSize.x];
shared float collected[kCollectors];

float mean = 0;
float factor;

// Of the run's values less `mean`, or of their squares.
float average(uint start, bool squares) {
  precise float sum = 0;
  for (uint i = LANE; i < the.size; i += gl_WorkGroupSize.x) {
    const float value = inputs[start + i] - mean;
    sum = fma(value, squares ? value : 1, sum);
  }
  lane_sums[LANE] = sum;
  barrier();
  if (LANE < kCollectors) {
    for (uint i = LANE + kCollectors; i < gl_WorkGroupSize.x; i += kCollectors) sum += lane_sums[i];
    collected[LANE] = sum;
  }
  barrier();
  sum = 0;
  for (uint i = 0; i < kCollectors; ++i) sum += collected[i];
  return sum / the.size;
}

float result_at(uint row, uint index) {
  float value = (inputs[row_start(row, the.outlet.width) + index] - mean) * factor;
  const uint within_run = index - gl_WorkGroupID.x * the.size;
  if (the.gain_count > 0) value *= gains[the.gain_count > the.size ? index : within_run];
  if (the.bias_count > 0) value += biases[the.bias_count > the.size ? index : within_run];
  return value;
}

void main() {
  const uint row = gl_WorkGroupID.y;
  if (row >= row_count(the.outlet)) return;
  const uint begin = gl_WorkGroupID.x * the.size;
  const uint start = row_start(row, the.outlet.width) + begin;
  if (the.is_centred != 0) mean = average(start, false);
  factor = the.factor / sqrt(average(start, true) + the.epsilon);
  emit(the.outlet, row, begin, begin + the.size);
}
