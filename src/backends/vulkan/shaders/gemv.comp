// A matrix times a few rows, which is bound by reading the matrix. A lane sums one part of one of the matrix's rows, so
// neighbouring lanes read neighbouring quads. The grid is [kTokens rows][kRows matrix rows].
//
// With kActivates it is a whole Linear: both matrices of a gated unit, the activation, and the rounding for the next
// matmul. For a lone token, a launch of their own would take as long as a small matrix does.
#version 460
#include "common.glsl"
#include "activations.glsl"
#include "matrix.glsl"

layout(constant_id = 6) const uint kTokens = 1;  // that a lane multiplies with each weight
layout(constant_id = 7) const uint kParts = 1;
layout(constant_id = 8) const uint kMatrices = 1;
layout(constant_id = 9) const bool kActivates = false;
layout(constant_id = 10) const bool kUnrolls = false;

const uint kRows = kActivates ? 32 : kPanelRows;  // 32 results are rounded together
const uint kRoundedGroups = kTokens;
#include "rounding.glsl"

layout(binding = 6) readonly buffer Choices { Choice choices[]; };  // routed rows come one at a time

shared float part_sums[kTokens][kMatrices][kParts][kRows];

uint first_row;
uint last_row;
uint expert;

uint own_index() { return gl_WorkGroupID.x * kRows + LANE % kRows; }
void go_to_own_row(uint matrix) { go_to_row(matrix * max(the.expert_count, 1) + expert, own_index()); }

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
  go_to_own_row(matrix);
  UNROLLED(t, kTokens) sums[t] = 0;
  const uint spans = the.part_units / kSpanUnits;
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
  if (the.matrix.bias_at != 0) go_to_own_row(matrix);
  return with_bias(total);
}

float result_of(uint token) {
  if (!kActivates) return total_of(token, 0);
  const float activated = activate(the.activation, the.limit, total_of(token, 0));
  return kMatrices == 1 ? activated : gated(the.activation, the.limit, activated, total_of(token, kMatrices - 1));
}

void main() {
  first_row = gl_WorkGroupID.y * kTokens;
  if (!has_row(the.outlet, first_row)) return;
  last_row = kTokens == 1 ? first_row : min(first_row + kTokens, row_count(the.outlet)) - 1;
  expert = the.expert_count > 0 ? choices[first_row].expert : 0;
  UNROLLED(t, kTokens) input_rows[t] = min(first_row + t, last_row) / the.rows_per_input;
  prepare_operands();

  const uint token = LANE / kRows;
  const bool has_result = first_row + token <= last_row && own_index() < the.matrix.rows;
  const uint place = row_start(first_row + token, the.matrix.rows) + own_index();
  const float addend = has_result && the.outlet.adds != 0 ? addends[place] : 0;

  [[dont_unroll]] for (uint task = LANE / kRows; task < kMatrices * kParts; task += kLanes / kRows)
    sum_part(task / kParts, task % kParts);
  barrier();

  if (has_result) {
    precise float result = result_of(token);
    if (the.outlet.adds != 0) result += addend;
    if (the.outlet.skips_floats == 0) results[place] = result;
    if (kActivates) to_round[token][LANE % kRows] = result;
  }
  if (!kActivates || the.outlet.rounds == 0) return;
  barrier();
  const uint row = first_row + LANE / 2;
  if (row <= last_row) round_half(the.outlet, row, gl_WorkGroupID.x * kRows, LANE / 2, LANE % 2);
}
