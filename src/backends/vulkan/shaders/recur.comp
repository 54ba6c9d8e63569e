// ops::Recur: the recurrence of Gated DeltaNet or Mamba-2. The state is [head][key dimension / 4][value dimension], in
// vec4s. The grid is [run][head][value dimensions].
//
// The state's column for one value dimension would not fit one lane's registers, so kSlices lanes share it, each with
// every kSlices-th quad. A sum over the column adds their sums in order.
#version 460
#include "common.glsl"
#include "recurrent_state.glsl"

layout(constant_id = 0) const uint kKeyQuads = 1;  // at most kStateLanes
layout(constant_id = 1) const uint kSlices = 1;

const uint kValues = kStateLanes / kSlices;
const uint kLaneQuads = (kKeyQuads + kSlices - 1) / kSlices;

layout(binding = 5) readonly buffer Queries { float queries[]; };
layout(binding = 6) readonly buffer Keys { float keys[]; };
layout(binding = 7) readonly buffer Values { float values[]; };
layout(binding = 8) readonly buffer Steps { float steps[]; };
layout(binding = 9) readonly buffer Rates { float rates[]; };
layout(binding = 10) readonly buffer Constants { float constants[]; };  // [step bias, decay, skip][head]

// What a lane loads of a token: quad number LANE of its query and its key, and its numbers for the lane's column.
struct Token {
  vec4 query, key;
  float value, step, rate;
};

shared vec4 query[kStateLanes];  // zeros past the end of the head
shared vec4 key[kStateLanes];
shared float slice_sums[2][kSlices][kValues];

vec4 column[kLaneQuads];
Token token;
Token next_token;

#define HEAD gl_WorkGroupID.y
#define SLICE (LANE / kValues)

uint own_quad(uint i) { return i * kSlices + SLICE; }
uint dimension() { return gl_WorkGroupID.x * kValues + LANE % kValues; }
bool has_quad(uint i) { return dimension() < args.value_size && own_quad(i) < kKeyQuads; }
uint state_place(uint i) { return args.offset / 4 + (HEAD * kKeyQuads + own_quad(i)) * args.value_size + dimension(); }
uint value_place(uint row) {
  return row_start(row, args.head_count * args.value_size) + HEAD * args.value_size + dimension();
}

// log(1 + exp(x)). A device's log() is too inaccurate near 1, so this sums the series of 2 atanh(z) instead.
float softplus(float x) {
  const float z = 1 / (1 + 2 * exp(abs(x)));
  float sum = 0;
  [[unroll]] for (int power = 15; power > 0; power -= 2) sum = sum * z * z + 2.0 / power;
  return (x < 0 ? 0 : x) + sum * z;
}

// The sum of all slices' numbers. The whole workgroup must call this, and must alternate `turn` or pass a barrier.
float column_sum(uint turn, vec4 numbers) {
  slice_sums[turn][SLICE][LANE % kValues] = add_products(0, numbers, vec4(1));
  barrier();
  precise float sum = 0;
  UNROLLED(slice, kSlices) sum += slice_sums[turn][slice][LANE % kValues];
  return sum;
}

void load_state(uvec2 page, bool resumes) {
  UNROLLED(i, kLaneQuads) column[i] = resumes && has_quad(i) ? Quads(page).at[state_place(i)] : vec4(0);
}

void fetch_token(uint row) {
  const uint key_head =
      args.is_delta != 0 ? HEAD % args.key_head_count : HEAD / (args.head_count / args.key_head_count);
  const uint start = row_start(row, args.key_head_count * args.key_size) + key_head * args.key_size;
  UNROLLED(j, 4) {
    const uint index = 4 * LANE + j;
    next_token.query[j] = index < args.key_size ? queries[start + index] : 0;
    next_token.key[j] = index < args.key_size ? keys[start + index] : 0;
  }
  next_token.value = has_quad(0) ? values[value_place(row)] : 0;
  next_token.step = steps[row_start(row, args.head_count) + HEAD];
  next_token.rate = args.is_delta != 0 ? rates[row_start(row, args.head_count) + HEAD] : 0;
}

void take_fetched() {
  token = next_token;
  query[LANE] = token.query;
  key[LANE] = token.key;
  barrier();
}

void apply_token(uint row) {
  const float step = softplus(token.step + constants[HEAD]);
  const float decay = exp(step * constants[args.head_count + HEAD]);

  precise float update = token.value * step;
  if (args.is_delta != 0) {
    precise vec4 predicted = vec4(0);
    UNROLLED(i, kLaneQuads) predicted = fma(column[i], key[own_quad(i)], predicted);
    update = (token.value - decay * column_sum(0, predicted)) * sigmoid(token.rate);
  }
  precise vec4 sums = vec4(0);
  UNROLLED(i, kLaneQuads) {
    column[i] = fma(key[own_quad(i)], vec4(update), column[i] * decay);
    sums = fma(column[i], query[own_quad(i)], sums);
  }
  const float result = fma(constants[2 * args.head_count + HEAD], token.value, column_sum(1, sums));
  if (SLICE == 0 && has_quad(0) && !is_replay()) results[value_place(row)] = result;
}

void save_state(uvec2 page) {
  UNROLLED(i, kLaneQuads) if (has_quad(i)) Quads(page).at[state_place(i)] = column[i];
}
