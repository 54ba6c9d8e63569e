// GEMM: a weight matrix times many tokens, as in prefill, where arithmetic is the limit. A workgroup unpacks each unit
// of its 64 matrix rows once, into shared memory. Each lane accumulates 4 rows by kLaneTokens tokens of the result.
#version 460
#include "common.glsl"
#include "matmul.glsl"
#include "gemm.glsl"

layout(constant_id = 6) const uint kLaneTokens = 1;

const uint kLaneRows = kGemmRows / kGemmLanes;
const uint kTokens = kLaneTokens * kGemmLanes;
const uint kUnits = 4;  // staged at a time; each lane unpacks one unit of one row

shared Weights staged_weights[kUnits][kGemmRows];
shared Inputs staged_inputs[kUnits][kTokens + 1];

#define FOR_OWN_RESULTS UNROLLED(i, kLaneRows) UNROLLED(t, kLaneTokens)

void multiply_from(uint first_token) {
  const uint first_index = gl_WorkGroupID.y * kGemmRows;
  const uint x = LANE % kGemmLanes;
  const uint y = LANE / kGemmLanes;
  const uint input_row = input_row_of(first_token + LANE / kUnits % kTokens);
  seek_row(EXPERT, first_index + LANE % kGemmRows);

  precise float totals[kLaneRows][kLaneTokens];
  float sums[kLaneRows][kLaneTokens];
  FOR_OWN_RESULTS totals[i][t] = 0;
  for (uint part = 0; part < unit_count(); part += args.part_units) {
    const uint end = min(part + args.part_units, unit_count());
    FOR_OWN_RESULTS sums[i][t] = 0;
    for (uint first = part; first < end; first += kUnits) {
      const Weights weights = read_unit(first + LANE / kGemmRows);
      const Inputs inputs = read_inputs(input_row, unit_or_last(first + LANE % kUnits));
      barrier();
      staged_weights[LANE / kGemmRows][LANE % kGemmRows] = weights;
      if (LANE / kUnits < kTokens) staged_inputs[LANE % kUnits][LANE / kUnits] = inputs;
      barrier();
      [[dont_unroll]] for (uint unit = 0; unit < min(kUnits, end - first); ++unit) {
        Inputs own_inputs[kLaneTokens];
        UNROLLED(t, kLaneTokens) own_inputs[t] = staged_inputs[unit][y + t * kGemmLanes];
        UNROLLED(i, kLaneRows) {
          const Weights own_weights = staged_weights[unit][x + i * kGemmLanes];
          UNROLLED(t, kLaneTokens) sums[i][t] = add_unit(sums[i][t], own_weights, own_inputs[t]);
        }
      }
    }
    FOR_OWN_RESULTS totals[i][t] += sums[i][t];
  }

  UNROLLED(i, kLaneRows) {
    const uint index = first_index + x + i * kGemmLanes;
    if (args.matrix.bias_at != 0) seek_row(EXPERT, index);
    UNROLLED(t, kLaneTokens) {
      const uint token = first_token + y + t * kGemmLanes;
      if (token >= token_count || index >= args.matrix.rows) continue;
      const uint place = row_start(row_of(token), args.matrix.rows) + index;
      precise float result = with_bias(totals[i][t]);
      if (args.epilogue.adds != 0) result += addends[place];
      results[place] = result;
    }
  }
}

void main() { multiply_all(kTokens); }
