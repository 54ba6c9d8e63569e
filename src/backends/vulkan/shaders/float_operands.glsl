// Float weights take float inputs. With HALVES, F16 weights stay 16 bits wide until they are multiplied, which halves
// their share of a tile. Sums are always 32 bits wide.
#include "small_floats.glsl"

const uint kF32 = 0, kF16 = 1, kBf16 = 30;  // any other is FP8
const uint kUnitColumns = 8;

layout(binding = 5) readonly buffer InputRows { vec4 input_quads[]; };

struct Inputs {
  vec4 low, high;
};

void prepare_operands() {}

#ifdef HALVES
struct Weights {
  f16vec4 low, high;
};

f16vec4 read_quad(uint quad) { return f16vec4(unpackFloat2x16(word(2 * quad)), unpackFloat2x16(word(2 * quad + 1))); }
#else
struct Weights {
  vec4 low, high;
};

vec4 read_quad(uint quad) {
  precise vec4 weights = kType == kF32    ? uintBitsToFloat(four_words(4 * quad))
                         : kType == kF16  ? widen_f16(two_words(2 * quad))
                         : kType == kBf16 ? widen_bf16(two_words(2 * quad))
                                          : widen_f8(word(quad));
  if (kIsScaled) weights *= scale_at(quad / 2 * kUnitColumns);
  return weights;
}
#endif

Weights read_weights(uint unit) { return Weights(read_quad(2 * unit), read_quad(2 * unit + 1)); }

// What lies past a row's end may be a NaN.
vec4 read_input_quad(uint row, uint column) {
  const vec4 quad = input_quads[(row_start(row, the.matrix.columns) + column) / 4];
  return mix(vec4(0), quad, lessThan(column + uvec4(0, 1, 2, 3), uvec4(the.matrix.columns)));
}

Inputs read_inputs(uint row, uint unit) { return Inputs(read_input_quad(row, 8 * unit), read_input_quad(row, 8 * unit + 4)); }

float add_unit(float sum, Weights weights, Inputs inputs) {
  return add_products(add_products(sum, vec4(weights.low), inputs.low), vec4(weights.high), inputs.high);
}
