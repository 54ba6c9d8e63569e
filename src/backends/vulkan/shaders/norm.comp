// RMSNorm and LayerNorm. The grid is [row][section][range]. If a section has several ranges, the workgroup of each
// range sums the whole section.
#version 460
#include "common.glsl"
#include "epilogue.glsl"

layout(push_constant) uniform Arguments { NormArguments args; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Gains { float gains[]; };
layout(binding = 6) readonly buffer Biases { float biases[]; };

const uint kReduceLanes = 16;

shared float lane_sums[kLanes];
shared float reduced[kReduceLanes];

// The mean of (value - mean) over the section at `start`, or the mean of its squares.
float average(uint start, float mean, bool squares) {
  precise float sum = 0;
  for (uint first = 0; first < args.size; first += kRange) {
    UNROLLED(i, kLaneValues) {
      precise float value = inputs[start + index_in(first, args.size, i)] - mean;
      sum = first + i * kLanes + LANE < args.size ? fma(value, squares ? value : 1, sum) : sum;
    }
  }
  lane_sums[LANE] = sum;
  barrier();
  if (LANE < kReduceLanes) {
    UNROLLED(i, kLanes / kReduceLanes - 1) sum += lane_sums[LANE + (i + 1) * kReduceLanes];
    reduced[LANE] = sum;
  }
  barrier();
  sum = 0;
  UNROLLED(i, kReduceLanes) sum += reduced[i];
  return sum / args.size;
}

void main() {
  if (!has_row(args.epilogue, ROW)) return;
  const uint ranges = divide_up(args.size, kRange);
  const uint section = gl_WorkGroupID.x / ranges * args.size;
  const uint begin = section + gl_WorkGroupID.x % ranges * kRange;
  const uint end = min(begin + kRange, section + args.size);
  const uint start = row_start(ROW, args.epilogue.width);

  // These loads are in flight while the sums are computed.
  float own_gains[kLaneValues];
  UNROLLED(i, kLaneValues) {
    const uint index = index_in(begin, end, i);
    lane_values[i] = inputs[start + index];
    own_gains[i] = args.gain_count > 0 ? gains[args.gain_count > args.size ? index : index - section] : 1;
  }
  const float mean = args.is_centred != 0 ? average(start + section, 0, false) : 0;
  const float factor = args.factor / sqrt(average(start + section, mean, true) + args.epsilon);
  UNROLLED(i, kLaneValues) lane_values[i] = (lane_values[i] - mean) * factor * own_gains[i];
  if (args.bias_count > 0)
    UNROLLED(i, kLaneValues)
      lane_values[i] += biases[index_in(begin, end, i) - (args.bias_count > args.size ? 0 : section)];
  run_epilogue(args.epilogue, begin, end);
}
