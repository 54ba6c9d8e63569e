// GEMV: a weight matrix times a few tokens, as in decode, where memory bandwidth is the limit. A lane sums one part of
// one matrix row (split-K), and neighbouring lanes read neighbouring quads. The grid is [kTokens tokens][kRows matrix
// rows].
//
// With kActivates the shader fuses a whole ops::Linear: both matrices of a gated unit, the activation, and the
// quantization for the next matmul. In decode, a separate launch for those steps would take as long as a small matmul.
#version 460
#include "common.glsl"
#include "activations.glsl"
#include "matmul.glsl"

layout(constant_id = 6) const uint kTokens = 1;  // tokens that a lane multiplies each weight by
layout(constant_id = 7) const uint kParts = 1;
layout(constant_id = 8) const uint kMatrices = 1;  // 2 for a gated unit
layout(constant_id = 9) const bool kActivates = false;
layout(constant_id = 10) const bool kUnrolls = false;

const uint kRows = kActivates ? 32 : kPanelRows;  // quantization needs a group of 32 results
const uint kQuantizedGroups = kTokens;
#include "quantize.glsl"

layout(binding = 6) readonly buffer Choices { ExpertChoice choices[]; };  // for MoE, where kTokens is 1

shared float part_sums[kTokens][kMatrices][kParts][kRows];

uint first_row;
uint last_row;
uint expert;

uint own_index() { return gl_WorkGroupID.x * kRows + LANE % kRows; }
void seek_own_row(uint matrix) { seek_row(matrix * max(args.expert_count, 1) + expert, own_index()); }

uint input_rows[kTokens];
float sums[kTokens];

void add_to_sums(uint span, uint unit_in_span) {
  const uint unit = span * kSpanUnits + unit_in_span;
  const Weights weights = read_weights(span, unit_in_span);
  UNROLLED(t, kTokens) {
    const float sum = add_unit(sums[t], weights, read_inputs(input_rows[t], unit_or_last(unit)));
    sums[t] = has_unit(unit) ? sum : sums[t];
  }
}

void sum_part(uint matrix, uint part) {
  seek_own_row(matrix);
  UNROLLED(t, kTokens) sums[t] = 0;
  const uint spans = args.part_units / kSpanUnits;
  const uint end = min((part + 1) * spans, divide_up(unit_count(), kSpanUnits));
  [[dont_unroll]] for (uint span = part * spans; span < end; ++span) {
    read_span(span);
    if (kUnrolls) {
      UNROLLED(unit, kSpanUnits) add_to_sums(span, unit);
    } else {
      [[dont_unroll]] for (uint unit = 0; unit < kSpanUnits; ++unit) add_to_sums(span, unit);
    }
  }
  UNROLLED(t, kTokens) part_sums[t][matrix][part][LANE % kRows] = sums[t];
}

float total_of(uint token, uint matrix) {
  precise float total = 0;
  UNROLLED(part, kParts) total += part_sums[token][matrix][part][LANE % kRows];
  if (args.matrix.bias_at == 0) return total;
  seek_own_row(matrix);
  return added(total, bias());
}

float result_of(uint token) {
  if (!kActivates) return total_of(token, 0);
  const float activated = activate(args.activation, args.limit, total_of(token, 0));
  return kMatrices == 1 ? activated : gated(args.activation, args.limit, activated, total_of(token, kMatrices - 1));
}

void main() {
  first_row = gl_WorkGroupID.y * kTokens;
  if (!has_row(args.epilogue, first_row)) return;
  last_row = kTokens == 1 ? first_row : min(first_row + kTokens, row_count(args.epilogue)) - 1;
  expert = args.expert_count > 0 ? choices[first_row].expert : 0;
  UNROLLED(t, kTokens) input_rows[t] = min(first_row + t, last_row) / args.rows_per_input;
  prepare_operands();

  const uint token = LANE / kRows;
  const bool has_result = first_row + token <= last_row && own_index() < args.matrix.rows;
  const uint place = row_start(first_row + token, args.matrix.rows) + own_index();
  const float addend = has_result && args.epilogue.adds != 0 ? addends[place] : 0;

  [[dont_unroll]] for (uint task = LANE / kRows; task < kMatrices * kParts; task += kLanes / kRows)
    sum_part(task / kParts, task % kParts);
  barrier();

  if (has_result) {
    precise float result = result_of(token);
    if (args.epilogue.adds != 0) result += addend;
    if (args.epilogue.skips_floats == 0) results[place] = result;
    if (kActivates) to_quantize[token][LANE % kRows] = result;
  }
  if (!kActivates || args.epilogue.quantizes == 0) return;
  barrier();
  const uint row = first_row + LANE / 2;
  if (row <= last_row) quantize_half(args.epilogue, row, gl_WorkGroupID.x * kRows, LANE / 2, LANE % 2);
}
