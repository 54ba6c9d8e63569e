// ops::Embed: dequantizes one row of a table for each token. The table is packed like any matrix, so a tied embedding
// reads the output matrix. The grid is [row][kLanes units], and each lane takes one unit.
#version 460
#include "common.glsl"
#include "matmul.glsl"

layout(constant_id = 6) const uint kIndexKind = 0;  // ops::Embed::By
layout(constant_id = 7) const uint kFirstRow = 0;   // of a rank's shard; an index outside it gives zeros

layout(binding = 1) writeonly buffer Results { vec4 results[]; };
layout(binding = 6) readonly buffer Tokens { StepToken tokens[]; };

#ifdef QUANTIZED
vec4 four_weights(Weights weights, uint quad) {
  const int word = int(quad < 4 ? weights.low[quad % 4] : weights.high[quad % 4]);
  const vec4 codes = vec4(ivec4(word) << ivec4(24, 16, 8, 0) >> 24);
  const uint term = kHalvesDiffer ? quad / 4 : 0;
  precise vec4 result = codes * weights.factors[term];
  if (kHasOffsets) result += weights.factors[2 + term];
  return result;
}
#else
vec4 four_weights(Weights weights, uint quad) { return quad == 0 ? weights.low : weights.high; }
#endif

void main() {
  const uint row = gl_WorkGroupID.y;
  if (!has_row(args.epilogue, row)) return;
  prepare_operands();
  const uint unit = gl_GlobalInvocationID.x;
  if (unit >= unit_count()) return;
  const uint index = tokens[row].indices[kIndexKind] - kFirstRow;
  seek_row(0, index);
  const Weights weights = read_unit(unit);
  const uint first = (row_start(row, args.matrix.columns) + unit * kUnitColumns) / 4;
  UNROLLED(quad, kUnitColumns / 4)
    results[first + quad] = index < args.matrix.rows ? four_weights(weights, quad) : vec4(0);
}
