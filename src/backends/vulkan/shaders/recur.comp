// ops::Recur: the recurrence of Gated DeltaNet or Mamba-2. The state is [head][key dimension / 4][value dimension], in
// vec4s. The grid is [run][head][value dimensions], and each lane holds the state's column for one value dimension.
#version 460
#include "common.glsl"
#include "recurrent_state.glsl"

layout(constant_id = 0) const uint kKeyQuads = 1;

layout(binding = 5) readonly buffer Queries { float queries[]; };
layout(binding = 6) readonly buffer Keys { float keys[]; };
layout(binding = 7) readonly buffer Values { float values[]; };
layout(binding = 8) readonly buffer Steps { float steps[]; };
layout(binding = 9) readonly buffer Rates { float rates[]; };
layout(binding = 10) readonly buffer Constants { float constants[]; };  // [step bias, decay, skip][head]

shared vec4 query[kKeyQuads];
shared vec4 key[kKeyQuads];

vec4 column[kKeyQuads];

#define HEAD gl_WorkGroupID.y
#define FOR_QUADS [[unroll]] for (uint i = 0; i < kKeyQuads; ++i)

uint dimension() { return min(gl_GlobalInvocationID.x, args.value_size - 1); }
bool has_dimension() { return gl_GlobalInvocationID.x < args.value_size; }
uint place_of(uint quad) { return args.offset / 4 + (HEAD * kKeyQuads + quad) * args.value_size + dimension(); }

// log(1 + exp(x)). A device's log() is too inaccurate near 1, so this sums the series of 2 atanh(z) instead.
float softplus(float x) {
  const float z = 1 / (1 + 2 * exp(abs(x)));
  float sum = 0;
  [[unroll]] for (int power = 15; power > 0; power -= 2) sum = sum * z * z + 2.0 / power;
  return (x < 0 ? 0 : x) + sum * z;
}

void stage_key_head(uint row) {
  const uint key_head =
      args.is_delta != 0 ? HEAD % args.key_head_count : HEAD / (args.head_count / args.key_head_count);
  const uint start = row_start(row, args.key_head_count * args.key_size) + key_head * args.key_size;
  barrier();
  for (uint quad = LANE; quad < kKeyQuads; quad += kStateLanes) {
    vec4 both[2] = {vec4(0), vec4(0)};
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      if (4 * quad + j < args.key_size) {
        both[0][j] = queries[start + 4 * quad + j];
        both[1][j] = keys[start + 4 * quad + j];
      }
    }
    query[quad] = both[0];
    key[quad] = both[1];
  }
  barrier();
}

void load_state(uvec2 page, bool resumes) {
  FOR_QUADS column[i] = vec4(0);
  if (!resumes || !has_dimension()) return;
  FOR_QUADS column[i] = Quads(page).at[place_of(i)];
}

void apply_token(uint row) {
  stage_key_head(row);
  const uint head_place = row_start(row, args.head_count) + HEAD;
  const uint place = row_start(row, args.head_count * args.value_size) + HEAD * args.value_size + dimension();
  const float value = values[place];
  const float step = softplus(steps[head_place] + constants[HEAD]);
  const float decay = exp(step * constants[args.head_count + HEAD]);

  precise float update = value * step;
  if (args.is_delta != 0) {
    precise vec4 predicted = vec4(0);
    FOR_QUADS predicted = fma(column[i], key[i], predicted);
    update = (value - decay * add_products(0, predicted, vec4(1))) * sigmoid(rates[head_place]);
  }
  precise vec4 sums = vec4(0);
  FOR_QUADS {
    column[i] = fma(key[i], vec4(update), column[i] * decay);
    sums = fma(column[i], query[i], sums);
  }
  if (has_dimension() && !is_replay())
    results[place] = add_products(constants[2 * args.head_count + HEAD] * value, sums, vec4(1));
}

void save_state(uvec2 page) {
  if (!has_dimension()) return;
  FOR_QUADS Quads(page).at[place_of(i)] = column[i];
}
