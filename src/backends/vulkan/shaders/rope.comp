// RoPE as a kernel of its own, as for queries. The keys' RoPE is usually fused into kv_write.comp.
#version 460
#include "common.glsl"
#include "elementwise.glsl"

layout(push_constant) uniform Arguments { RopeArguments args; };
layout(binding = 4) readonly buffer Inputs { float inputs[]; };
layout(binding = 5) readonly buffer Angles { float angles[]; };

#include "rope.glsl"

void main() {
  if (!has_row(args.epilogue, ROW)) return;
  UNROLLED(i, kLaneValues) {
    const uint index = own_index(args.epilogue, i);
    const uint dimension = index % args.head_size;
    lane_values[i] =
        apply_rope(ROW, row_start(ROW, args.epilogue.width) + index - dimension, dimension, args.pair_count);
  }
  finish_range(args.epilogue);
}
