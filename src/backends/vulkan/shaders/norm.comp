// Norm. The grid is [row][run][range]. Where a run has several ranges, each workgroup sums all of it.
#version 460
#include "common.glsl"
#include "emit.glsl"

layout(push_constant) uniform Arguments { NormArguments the; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Gains { float gains[]; };
layout(binding = 6) readonly buffer Biases { float biases[]; };

const uint kCollectors = 16;

shared float lane_sums[kLanes];
shared float collected[kCollectors];

// Of the run's values less `mean`, or of their squares.
float average(uint start, float mean, bool squares) {
  precise float sum = 0;
  for (uint first = 0; first < the.size; first += kRange) {
    UNROLLED(i, kOwn) {
      precise float value = inputs[start + index_in(first, the.size, i)] - mean;
      sum = first + i * kLanes + LANE < the.size ? fma(value, squares ? value : 1, sum) : sum;
    }
  }
  lane_sums[LANE] = sum;
  barrier();
  if (LANE < kCollectors) {
    UNROLLED(i, kLanes / kCollectors - 1) sum += lane_sums[LANE + (i + 1) * kCollectors];
    collected[LANE] = sum;
  }
  barrier();
  sum = 0;
  UNROLLED(i, kCollectors) sum += collected[i];
  return sum / the.size;
}

void main() {
  if (!has_row(the.outlet, ROW)) return;
  const uint ranges = divide_up(the.size, kRange);
  const uint run = gl_WorkGroupID.x / ranges * the.size;
  const uint begin = run + gl_WorkGroupID.x % ranges * kRange;
  const uint end = min(begin + kRange, run + the.size);
  const uint start = row_start(ROW, the.outlet.width);

  // These reads are under way while the sums are taken.
  float own_gains[kOwn];
  UNROLLED(i, kOwn) {
    const uint index = index_in(begin, end, i);
    own[i] = inputs[start + index];
    own_gains[i] = the.gain_count > 0 ? gains[the.gain_count > the.size ? index : index - run] : 1;
  }
  const float mean = the.is_centred != 0 ? average(start + run, 0, false) : 0;
  const float factor = the.factor / sqrt(average(start + run, mean, true) + the.epsilon);
  UNROLLED(i, kOwn) own[i] = (own[i] - mean) * factor * own_gains[i];
  if (the.bias_count > 0) UNROLLED(i, kOwn) own[i] += biases[index_in(begin, end, i) - (the.bias_count > the.size ? 0 : run)];
  emit(the.outlet, begin, end);
}
