// Adds up a row's routed rows, each times its share.
#version 460
#include "common.glsl"
#include "own_part.glsl"

layout(constant_id = 2) const uint kActive = 1;

layout(push_constant) uniform Arguments { Outlet outlet; };
layout(binding = 4) readonly buffer Routed { float routed[]; };
layout(binding = 5) readonly buffer Choices { Choice choices[]; };

void main() {
  if (!has_row(outlet, ROW)) return;
  UNROLLED(i, kOwn) own[i] = 0;
  for (uint rank = 0; rank < kActive; ++rank) {
    const uint row = ROW * kActive + rank;
    UNROLLED(i, kOwn) own[i] = fma(choices[row].share, routed[row_start(row, outlet.width) + own_index(outlet, i)], own[i]);
  }
  emit_own_part(outlet);
}
