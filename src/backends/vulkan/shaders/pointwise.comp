// activation(input) * factor * multiplier: Add, Scale, Gate, and the end of a Linear.
#version 460
#include "common.glsl"
#include "emit.glsl"

layout(push_constant) uniform Arguments { PointwiseArguments the; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Multipliers { float multipliers[]; };

// The normal distribution's share below x, within 1e-7: formula 7.1.26 of Abramowitz and Stegun.
float normal_share(float x) {
  const float z = abs(x) * sqrt(0.5);
  const float t = 1 / (1 + 0.3275911 * z);
  const float sum = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  const float tail = 0.5 * t * sum * exp(-z * z);
  return x > 0 ? 1 - tail : tail;
}

// Unlike min(), it passes a NaN on.
float at_most(float x, float limit) { return x > limit ? limit : x; }

float activate(float x) {
  switch (the.activation) {
    case kSilu:
      return x * sigmoid(x);
    case kGelu:
      return x * normal_share(x);
    case kGeluTanh:
      return x * sigmoid(1.5957691216 * (x + 0.044715 * x * x * x));
    case kReluSquared:
      return x < 0 ? 0 : x * x;
    case kSigmoid:
      return sigmoid(x);
    case kSoftCap:
      return 2 * the.limit * sigmoid(2 * x / the.limit) - the.limit;
    case kClampedSwiglu:
      return at_most(x, the.limit) * sigmoid(1.702 * at_most(x, the.limit));
  }
  return x;
}

float result_at(uint row, uint index) {
  const float result = activate(inputs[row_start(row, the.input_width) + min(index, the.input_width - 1)]) * the.factor;
  if (the.multiplies == 0) return result;
  const float multiplier = multipliers[row_start(row, the.outlet.width) + index];
  return result * (the.clamps_multiplier != 0 ? 1 - at_most(-at_most(multiplier, the.limit), the.limit) : multiplier);
}

void main() { emit_own_part(the.outlet); }
