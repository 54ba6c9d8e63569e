// Recur. Its state is [head][four dimensions of the key][dimension of the value]. The grid is [run][head][a dimension
// of the value a lane].
#version 460
#include "common.glsl"
#include "states.glsl"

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

uint dimension() { return min(gl_GlobalInvocationID.x, the.value_size - 1); }
bool has_dimension() { return gl_GlobalInvocationID.x < the.value_size; }
uint place_of(uint quad) { return the.offset / 4 + (HEAD * kKeyQuads + quad) * the.value_size + dimension(); }

// A device's log() is too coarse near 1, so this is the series of 2 atanh(z).
float softplus(float x) {
  const float z = 1 / (1 + 2 * exp(abs(x)));
  float sum = 0;
  [[unroll]] for (int power = 15; power > 0; power -= 2) sum = sum * z * z + 2.0 / power;
  return (x < 0 ? 0 : x) + sum * z;
}

void stage_key_head(uint row) {
  const uint key_head = the.is_delta != 0 ? HEAD % the.key_head_count : HEAD / (the.head_count / the.key_head_count);
  const uint start = row_start(row, the.key_head_count * the.key_size) + key_head * the.key_size;
  barrier();
  for (uint quad = LANE; quad < kKeyQuads; quad += kStateLanes) {
    vec4 both[2] = {vec4(0), vec4(0)};
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      if (4 * quad + j < the.key_size) both[0][j] = queries[start + 4 * quad + j], both[1][j] = keys[start + 4 * quad + j];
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

void take_row(uint row) {
  stage_key_head(row);
  const uint head_place = row_start(row, the.head_count) + HEAD;
  const uint place = row_start(row, the.head_count * the.value_size) + HEAD * the.value_size + dimension();
  const float value = values[place];
  const float step = softplus(steps[head_place] + constants[HEAD]);
  const float kept = exp(step * constants[the.head_count + HEAD]);

  precise float written = value * step;
  if (the.is_delta != 0) {
    precise vec4 recalled = vec4(0);
    FOR_QUADS recalled = fma(column[i], key[i], recalled);
    written = (value - kept * add_products(0, recalled, vec4(1))) * sigmoid(rates[head_place]);
  }
  precise vec4 sums = vec4(0);
  FOR_QUADS {
    column[i] = fma(key[i], vec4(written), column[i] * kept);
    sums = fma(column[i], query[i], sums);
  }
  if (has_dimension() && !is_replay())
    results[place] = add_products(constants[2 * the.head_count + HEAD] * value, sums, vec4(1));
}

void save_state(uvec2 page) {
  if (!has_dimension()) return;
  FOR_QUADS Quads(page).at[place_of(i)] = column[i];
}
