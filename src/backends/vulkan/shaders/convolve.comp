// Convolve. Its state is the last inputs, as [tap][channel]. The grid is [run][1][a channel a lane].
#version 460
#include "common.glsl"
#include "states.glsl"

layout(constant_id = 0) const uint kKept = 1;  // the taps but one

layout(binding = 5) readonly buffer Inputs { float inputs[]; };
layout(binding = 6) readonly buffer Taps { float taps[]; };  // [channel][tap]
layout(binding = 7) readonly buffer Biases { float biases[]; };

float kept[kKept + 1];

uint channel() { return min(gl_GlobalInvocationID.x, the.value_size - 1); }
bool has_channel() { return gl_GlobalInvocationID.x < the.value_size; }
uint place_of(uint tap) { return the.offset + tap * the.value_size + channel(); }

void load_state(uvec2 page, bool resumes) {
  [[unroll]] for (uint i = 0; i < kKept; ++i) kept[i] = resumes && has_channel() ? Floats(page).at[place_of(i)] : 0;
}

void take_row(uint row) {
  const uint place = row_start(row, the.value_size) + channel();
  kept[kKept] = inputs[place];
  precise float sum = the.has_bias != 0 ? biases[channel()] : 0;
  [[unroll]] for (uint i = 0; i <= kKept; ++i) sum = fma(taps[channel() * (kKept + 1) + i], kept[i], sum);
  [[unroll]] for (uint i = 0; i < kKept; ++i) kept[i] = kept[i + 1];
  if (has_channel() && !is_replay()) results[place] = sum * sigmoid(sum);
}

void save_state(uvec2 page) {
  if (!has_channel()) return;
  [[unroll]] for (uint i = 0; i < kKept; ++i) Floats(page).at[place_of(i)] = kept[i];
}
