// A matrix times many rows, which is bound by arithmetic. A workgroup unpacks each unit of 64 matrix rows once, into
// shared memory, and a lane sums 4 by kOwnTokens results.
#version 460
#include "common.glsl"
#include "matrix.glsl"
#include "gemm.glsl"

layout(constant_id = 6) const uint kOwnTokens = 1;

const uint kOwnRows = kGemmRows / kGemmLanes;
const uint kTokens = kOwnTokens * kGemmLanes;
const uint kUnits = 4;  // that are staged at a time, one of one row by each lane

shared Weights staged_weights[kUnits][kGemmRows];
shared Inputs staged_inputs[kUnits][kTokens + 1];

#define FOR_OWN_RESULTS UNROLLED(i, kOwnRows) UNROLLED(t, kOwnTokens)

void multiply_from(uint first_token) {
  const uint first_index = gl_WorkGroupID.y * kGemmRows;
  const uint x = LANE % kGemmLanes;
  const uint y = LANE / kGemmLanes;
  const uint input_row = input_row_of(first_token + LANE / kUnits % kTokens);
  go_to_row(EXPERT, first_index + LANE % kGemmRows);

  precise float totals[kOwnRows][kOwnTokens];
  float sums[kOwnRows][kOwnTokens];
  FOR_OWN_RESULTS totals[i][t] = 0;
  for (uint part = 0; part < unit_count(); part += the.part_units) {
    const uint end = min(part + the.part_units, unit_count());
    FOR_OWN_RESULTS sums[i][t] = 0;
    for (uint first = part; first < end; first += kUnits) {
      const Weights weights = read_unit(first + LANE / kGemmRows);
      const Inputs inputs = read_inputs(input_row, unit_or_last(first + LANE % kUnits));
      barrier();
      staged_weights[LANE / kGemmRows][LANE % kGemmRows] = weights;
      if (LANE / kUnits < kTokens) staged_inputs[LANE % kUnits][LANE / kUnits] = inputs;
      barrier();
      [[dont_unroll]] for (uint unit = 0; unit < min(kUnits, end - first); ++unit) {
        Inputs own_inputs[kOwnTokens];
        UNROLLED(t, kOwnTokens) own_inputs[t] = staged_inputs[unit][y + t * kGemmLanes];
        UNROLLED(i, kOwnRows) {
          const Weights own_weights = staged_weights[unit][x + i * kGemmLanes];
          UNROLLED(t, kOwnTokens) sums[i][t] = add_unit(sums[i][t], own_weights, own_inputs[t]);
        }
      }
    }
    FOR_OWN_RESULTS totals[i][t] += sums[i][t];
  }

  UNROLLED(i, kOwnRows) {
    const uint index = first_index + x + i * kGemmLanes;
    if (the.matrix.bias_at != 0) go_to_row(EXPERT, index);
    UNROLLED(t, kOwnTokens) {
      const uint token = first_token + y + t * kGemmLanes;
      if (token >= token_count || index >= the.matrix.rows) continue;
      const uint place = row_start(row_of(token), the.matrix.rows) + index;
      precise float result = with_bias(totals[i][t]);
      if (the.outlet.adds != 0) result += addends[place];
      results[place] = result;
    }
  }
}

void main() { multiply_all(kTokens); }
