// A matrix times a few rows, which is bound by reading the matrix. A workgroup has one panel, and a lane one part of
// one of its rows, so neighbouring lanes read neighbouring words. The grid is [kTokens rows][panel].
#version 460
#ifdef HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#include "common.glsl"
#include "matrix.glsl"

layout(binding = 4) readonly buffer Choices { Choice choices[]; };  // routed rows come one at a time

shared float part_sums[kTokens][kSumParts][kPanelRows];

void main() {
  const uint first_row = gl_WorkGroupID.y * kTokens;
  const uint rows = row_count(the.outlet);
  if (first_row >= rows) return;
  prepare_operands();

  const uint part = LANE / kPanelRows;
  const uint index = gl_WorkGroupID.x * kPanelRows + LANE % kPanelRows;
  go_to_row(the.is_routed != 0 ? choices[first_row].expert : 0, index);

  uint input_rows[kTokens];
  precise float sums[kTokens];
  [[unroll]] for (uint t = 0; t < kTokens; ++t) {
    input_rows[t] = min(first_row + t, rows - 1) / the.rows_per_input;
    sums[t] = 0;
  }
  const uint end = min((part + 1) * the.part_units, unit_count());
  for (uint unit = part * the.part_units; unit < end; ++unit) {
    const Weights weights = read_weights(unit);
    [[unroll]] for (uint t = 0; t < kTokens; ++t) sums[t] = add_unit(sums[t], weights, read_inputs(input_rows[t], unit));
  }
  [[unroll]] for (uint t = 0; t < kTokens; ++t) part_sums[t][part][LANE % kPanelRows] = sums[t];
  barrier();

  const uint token = part;
  if (token >= kTokens || first_row + token >= rows) return;
  precise float total = 0;
  for (uint i = 0; i < divide_up(unit_count(), the.part_units); ++i) total += part_sums[token][i][LANE % kPanelRows];
  write_result(first_row + token, index, total);
}
