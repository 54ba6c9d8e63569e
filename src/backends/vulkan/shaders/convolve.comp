// ops::Convolve: a causal depthwise 1D convolution and SiLU. The state is the last inputs, as [tap][channel]. The grid
// is [run][1][channels], with one channel for each lane. ops::Delay keeps the same state, and so runs here too.
#version 460
#include "common.glsl"
#include "recurrent_state.glsl"

layout(constant_id = 0) const uint kHistory = 1;  // the number of taps, minus one

layout(binding = 5) readonly buffer Inputs { float inputs[]; };
layout(binding = 6) readonly buffer Taps { float taps[]; };  // [channel][tap]
layout(binding = 7) readonly buffer Biases { float biases[]; };

float history[kHistory + 1];
float next_input;

uint channel() { return min(gl_GlobalInvocationID.x, args.value_size - 1); }
bool has_channel() { return gl_GlobalInvocationID.x < args.value_size; }
uint place_of(uint tap) { return args.offset + tap * args.value_size + channel(); }

void load_state(uvec2 page, bool resumes) {
  [[unroll]] for (uint i = 0; i < kHistory; ++i)
    history[i] = resumes && has_channel() ? Floats(page).at[place_of(i)] : 0;
}

void fetch_token(uint row) { next_input = inputs[row_start(row, args.value_size) + channel()]; }
void take_fetched() { history[kHistory] = next_input; }

float convolved() {
  precise float sum = args.has_bias != 0 ? biases[channel()] : 0;
  [[unroll]] for (uint i = 0; i <= kHistory; ++i) sum = fma(taps[channel() * (kHistory + 1) + i], history[i], sum);
  return sum * sigmoid(sum);
}

void apply_token(uint row) {
  float result = history[0];
  if (args.is_delay == 0) result = convolved();
  [[unroll]] for (uint i = 0; i < kHistory; ++i) history[i] = history[i + 1];
  if (has_channel() && !is_replay()) results[row_start(row, args.value_size) + channel()] = result;
}

void save_state(uvec2 page) {
  if (!has_channel()) return;
  [[unroll]] for (uint i = 0; i < kHistory; ++i) Floats(page).at[place_of(i)] = history[i];
}
