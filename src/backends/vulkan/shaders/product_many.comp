// A matrix times many rows, which is bound by arithmetic. A workgroup unpacks each unit of 64 matrix rows once, into
// shared memory, and a lane sums 4 by kTokens results. The grid is [expert][16 * kTokens rows][64 matrix rows].
#version 460
#ifdef HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#include "common.glsl"
#include "matrix.glsl"

layout(binding = 4) readonly buffer Lists { uint lists[]; };  // for each expert, a count and that many routed rows

const uint kOwnRows = kTileRows / kTileLanes;
const uint kTileTokens = kTokens * kTileLanes;
const uint kTileUnits = 2;  // no part of a sum ends between them

shared Weights tile_weights[kTileUnits][kTileRows];
shared Inputs tile_inputs[kTileUnits][kTileTokens];

#define FOR_OWN_RESULTS [[unroll]] for (uint i = 0; i < kOwnRows; ++i) [[unroll]] for (uint t = 0; t < kTokens; ++t)

uint row_at(uint place) { return the.is_routed != 0 ? lists[gl_WorkGroupID.z * the.list_stride + 1 + place] : place; }

void main() {
  const uint expert = gl_WorkGroupID.z;
  const uint rows = the.is_routed != 0 ? lists[expert * the.list_stride] : row_count(the.outlet);
  const uint first_token = gl_WorkGroupID.y * kTileTokens;
  const uint first_index = gl_WorkGroupID.x * kTileRows;
  if (first_token >= rows) return;
  prepare_operands();

  // Half of the lanes fetch weights, and the others inputs.
  const uint fetched = LANE % kTileRows;
  const uint fetched_unit = LANE / kTileRows % kTileUnits;
  const bool fetches_weights = LANE < kTileUnits * kTileRows;
  const uint input_row = row_at(min(first_token + fetched, rows - 1)) / the.rows_per_input;
  go_to_row(expert, first_index + fetched);

  const uint x = LANE % kTileLanes;
  const uint y = LANE / kTileLanes;
  precise float totals[kOwnRows][kTokens];
  precise float sums[kOwnRows][kTokens];
  FOR_OWN_RESULTS totals[i][t] = 0;

  for (uint part = 0; part < unit_count(); part += the.part_units) {
    const uint end = min(part + the.part_units, unit_count());
    FOR_OWN_RESULTS sums[i][t] = 0;
    for (uint first = part; first < end; first += kTileUnits) {
      const uint unit = min(first + fetched_unit, end - 1);
      if (fetches_weights) {
        tile_weights[fetched_unit][fetched] = read_weights(unit);
      } else if (fetched < kTileTokens) {
        tile_inputs[fetched_unit][fetched] = read_inputs(input_row, unit);
      }
      barrier();
      [[dont_unroll]] for (uint u = 0; u < min(kTileUnits, end - first); ++u) {
        Inputs inputs[kTokens];
        [[unroll]] for (uint t = 0; t < kTokens; ++t) inputs[t] = tile_inputs[u][y + t * kTileLanes];
        [[unroll]] for (uint i = 0; i < kOwnRows; ++i) {
          const Weights weights = tile_weights[u][x + i * kTileLanes];
          [[unroll]] for (uint t = 0; t < kTokens; ++t) sums[i][t] = add_unit(sums[i][t], weights, inputs[t]);
        }
      }
      barrier();
    }
    FOR_OWN_RESULTS totals[i][t] += sums[i][t];
  }

  [[unroll]] for (uint i = 0; i < kOwnRows; ++i) {
    const uint index = first_index + x + i * kTileLanes;
    go_to_row(expert, index);
    [[unroll]] for (uint t = 0; t < kTokens; ++t) {
      const uint token = first_token + y + t * kTileLanes;
      if (token < rows) write_result(row_at(token), index, totals[i][t]);
    }
  }
}
