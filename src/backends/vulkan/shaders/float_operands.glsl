// Matmul operands for float weights. The inputs are f32, and so is all arithmetic.
#include "small_floats.glsl"

const uint kF32 = 0, kF16 = 1, kBf16 = 30;  // GGUF's type numbers; any other type is FP8
const uint kUnitColumns = 8;

layout(binding = 4) readonly buffer InputRows { vec4 input_quads[]; };

struct Weights {
  vec4 low, high;
};

struct Inputs {
  vec4 low, high;
};

const Inputs kNoInputs = Inputs(vec4(0), vec4(0));

void prepare_operands() {}
void read_span(uint span) {}

Weights stored_weights(uint unit) {
  if (kType == kF32) return Weights(uintBitsToFloat(row_quad(2 * unit)), uintBitsToFloat(row_quad(2 * unit + 1)));
  if (kType == kF16) return Weights(widen_f16(row_quad(unit).xy), widen_f16(row_quad(unit).zw));
  if (kType == kBf16) return Weights(widen_bf16(row_quad(unit).xy), widen_bf16(row_quad(unit).zw));
  return Weights(widen_f8(row_word(0, 2 * unit)), widen_f8(row_word(0, 2 * unit + 1)));
}

Weights read_weights(uint span, uint unit_in_span) {
  const uint unit = span * kSpanUnits + unit_in_span;
  precise Weights weights = stored_weights(unit);
  if (kIsScaled) {
    const float scale = scale_at(unit * kUnitColumns);
    weights.low *= scale;
    weights.high *= scale;
  }
  return weights;
}

// The padding after a row's end may hold NaNs, so it is replaced with zeros.
vec4 read_input_quad(uint row, uint column) {
  const vec4 quad = input_quads[(row_start(row, args.matrix.columns) + column) / 4];
  return kHasWholeSpans ? quad : mix(vec4(0), quad, lessThan(column + uvec4(0, 1, 2, 3), uvec4(args.matrix.columns)));
}

Inputs read_inputs(uint row, uint unit) {
  return Inputs(read_input_quad(row, 8 * unit), read_input_quad(row, 8 * unit + 4));
}

float add_unit(float sum, Weights weights, Inputs inputs) {
  return add_products(add_products(sum, weights.low, inputs.low), weights.high, inputs.high);
}
