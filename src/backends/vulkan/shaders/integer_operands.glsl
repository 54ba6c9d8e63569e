// Matmul operands for quantized weights. The inputs are activations quantized to 8 bits (quantize.glsl). Products of
// codes are summed as integers, which is exact, so packed dot products (DP4A) and cooperative matrices change no bit.
#include "blocks.glsl"

const uint kUnitColumns = 32;

struct Inputs {
  uvec4 low, high;
  vec4 factors;  // for each half of the group, the scale and the scaled sum
};

const Inputs kNoInputs = Inputs(uvec4(0), uvec4(0), vec4(0));

layout(binding = 4) readonly buffer InputRows { uvec4 input_quads[]; };

#ifdef PACKED_DOT
// OpSDot, declared by hand because older compilers have no built-in function for it.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint left, uint right, spirv_literal int format);

int dot_bytes(uint left, uint right) { return signed_dot(left, right, 0); }
#else
int dot_bytes(uint left, uint right) {
  int sum = 0;
  [[unroll]] for (int i = 0; i < 32; i += 8)
    sum += bitfieldExtract(int(left), i, 8) * bitfieldExtract(int(right), i, 8);
  return sum;
}
#endif

int add_dots(int sum, uvec4 left, uvec4 right) {
  UNROLLED(i, 4) sum += dot_bytes(left[i], right[i]);
  return sum;
}

void prepare_operands() { load_levels(); }

Weights read_weights(uint span, uint unit) {
  precise Weights weights = unpack_group(span, unit);
  if (kIsScaled) weights.factors *= scale_at((span * kSpanUnits + unit) * kUnitColumns);
  return weights;
}

uvec4 read_input_codes(uint row, uint half_unit) { return input_quads[args.matrix.columns / 32 * 3 * row + half_unit]; }
vec4 read_input_factors(uint row, uint unit) {
  return uintBitsToFloat(input_quads[args.matrix.columns / 32 * (3 * row + 2) + unit]);
}

Inputs read_inputs(uint row, uint unit) {
  return Inputs(read_input_codes(row, 2 * unit), read_input_codes(row, 2 * unit + 1), read_input_factors(row, unit));
}

// A term is a set of weights that share a scale: a whole unit, or each half of it.
const uint kUnitTerms = kHalvesDiffer ? 2 : 1;

// The scale and the scaled sum of the inputs that one term is multiplied by.
vec2 input_term(vec4 factors, uint term) {
  precise float whole_sum = factors.y + factors.w;
  return !kHalvesDiffer ? vec2(factors.x, whole_sum) : term == 0 ? factors.xy : factors.zw;
}

// `scaled_dot` is the weights' scale times the dot product of the codes.
float add_term(float sum, float scaled_dot, float offset, vec2 inputs) {
  const float result = fma(scaled_dot, inputs.x, sum);
  return kHasOffsets ? fma(offset, inputs.y, result) : result;
}

// `dots` has the dot product of each term's codes.
float add_terms(float sum, ivec2 dots, vec4 weight_factors, vec4 input_factors) {
  UNROLLED(term, kUnitTerms) {
    precise float scaled_dot = weight_factors[term] * dots[term];
    sum = add_term(sum, scaled_dot, weight_factors[2 + term], input_term(input_factors, term));
  }
  return sum;
}

float add_unit(float sum, Weights weights, Inputs inputs) {
  const int low = add_dots(0, weights.low, inputs.low);
  const int high = add_dots(kHalvesDiffer ? 0 : low, weights.high, inputs.high);
  return add_terms(sum, ivec2(kHalvesDiffer ? low : high, high), weights.factors, inputs.factors);
}
