// Copies runs of values: Slice, Join, and tentative rows into a journal. The grid is [row][a value a lane].
#version 460
#include "common.glsl"

layout(local_size_x_id = 0) in;
layout(push_constant) uniform Arguments { CopyArguments the; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Inputs { float inputs[]; };
layout(binding = 3) readonly buffer Tentative { uint draft_rows[]; };

uint place_in(CopyEnd end, uint row, uint index) {
  return row_start(row, end.width) + end.first + index / the.run_size * end.step + index % the.run_size;
}

void main() {
  const uint row = gl_WorkGroupID.y;
  const uint index = gl_GlobalInvocationID.x;
  if (!has_row(the.counted, row) || index >= the.run_count * the.run_size) return;
  const uint source = the.counted == kTentativeRows ? draft_rows[row] : row;
  results[place_in(the.to, row, index)] = inputs[place_in(the.from, source, index)];
}
