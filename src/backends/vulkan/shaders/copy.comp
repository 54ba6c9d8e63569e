// A strided copy of sections of each row, for ops::Slice and ops::Join, and to save the rows of draft tokens in a
// journal. The grid is [row][values], with one value for each lane.
#version 460
#include "common.glsl"

layout(local_size_x_id = 0) in;
layout(push_constant) uniform Arguments { CopyArguments args; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Inputs { float inputs[]; };
layout(binding = 3) readonly buffer DraftRows { uint draft_rows[]; };

uint place_in(CopySide end, uint row, uint index) {
  return row_start(row, end.width) + end.first + index / args.section_size * end.step + index % args.section_size;
}

void main() {
  const uint row = gl_WorkGroupID.y;
  const uint index = gl_GlobalInvocationID.x;
  if (!has_row(args.count_index, row) || index >= args.section_count * args.section_size) return;
  const uint source = args.count_index == kDraftRows ? draft_rows[row] : row;
  results[place_in(args.to, row, index)] = inputs[place_in(args.from, source, index)];
}
