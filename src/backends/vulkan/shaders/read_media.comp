// Does ops::ReadMedia. The results may be the addends' buffer.
#version 460
#include "common.glsl"
#include "elementwise.glsl"

layout(push_constant) uniform Arguments { MediaArguments args; };
layout(binding = 4) readonly buffer Media { float media[]; };  // [media row of the step][width]
layout(binding = 5) readonly buffer Tokens { StepToken tokens[]; };

void main() {
  if (!has_row(args.epilogue, ROW)) return;
  const uint source = tokens[ROW].media_row;
  if (source == kNoMediaRow && args.keeps_tokens != 0) return;
  UNROLLED(i, kLaneValues) {
    lane_values[i] =
        source == kNoMediaRow ? 0 : media[row_start(source, args.epilogue.width) + own_index(args.epilogue, i)];
  }
  finish_range(args.epilogue);
}
