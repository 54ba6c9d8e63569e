// Quantized weights take inputs of 8 bits. Their codes' products are summed as integers, which is exact, so
// PACKED_DOT changes no bit.
#include "blocks.glsl"

const uint kUnitColumns = 32;

struct Inputs {
  uvec4 low, high;
  vec4 factors;  // the scale, and the scaled sum of each half
};

layout(binding = 5) readonly buffer InputRows { Inputs input_units[]; };

#ifdef PACKED_DOT
// OpSDot, for which older compilers have no name.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint left, uint right, spirv_literal int format);

int dot_bytes(uint left, uint right) { return signed_dot(left, right, 0); }
#else
int dot_bytes(uint left, uint right) {
  int sum = 0;
  [[unroll]] for (int i = 0; i < 32; i += 8) sum += bitfieldExtract(int(left), i, 8) * bitfieldExtract(int(right), i, 8);
  return sum;
}
#endif

int dot_half(uvec4 left, uvec4 right) {
  return dot_bytes(left.x, right.x) + dot_bytes(left.y, right.y) + dot_bytes(left.z, right.z) + dot_bytes(left.w, right.w);
}

void prepare_operands() { load_levels(); }

Weights read_weights(uint unit) {
  precise Weights weights = unpack_group(unit);
  if (kIsScaled) weights.factors *= scale_at(unit * kUnitColumns);
  return weights;
}

Inputs read_inputs(uint row, uint unit) { return input_units[row * (the.matrix.columns / kUnitColumns) + unit]; }

float add_unit(float sum, Weights weights, Inputs inputs) {
  const int low = dot_half(weights.low, inputs.low);
  const int high = dot_half(weights.high, inputs.high);
  const vec4 w = weights.factors;
  const vec4 x = inputs.factors;
  precise float result = fma(kHalvesDiffer ? fma(w.x, low, w.y * high) : w.x * (low + high), x.x, sum);
  if (kHasOffsets) result = kHalvesDiffer ? fma(w.z, x.y, fma(w.w, x.z, result)) : fma(w.z, x.y + x.z, result);
  return result;
}
