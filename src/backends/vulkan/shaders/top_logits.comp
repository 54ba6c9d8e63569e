// Top-k selection: keeps the kTopCount largest logits of a chunk with their tokens, in no order. The grid is
// [row][chunk].
//
// Each candidate has a key of 64 bits, which orders by logit and then by token, so no two are equal. A binary search
// finds a threshold that exactly kTopCount keys reach.
#version 460
#include "common.glsl"

layout(local_size_x = kTopLanes) in;
layout(push_constant) uniform Arguments { TopArguments args; };
layout(binding = 1) writeonly buffer Results { uint results[]; };
layout(binding = 2) readonly buffer Inputs { uint inputs[]; };

#define ROW gl_WorkGroupID.y
#define CHUNK gl_WorkGroupID.x

const uint kLaneKeys = kTopChunk / kTopLanes;
const uint kKeyBits = 64;

shared uint tallies[kKeyBits + 1];  // one for each step of the search, and one that counts the results

uvec2 keys[kLaneKeys];  // the high word first; 0 where the chunk has no candidate

uint index_of(uint i) { return CHUNK * kTopChunk + i * kTopLanes + LANE; }

// Where a candidate's logit lies in `inputs`. In a block, its token follows kTopCount words later.
uint place_of(uint index) {
  return row_start(ROW, args.input_width) + (args.reads_blocks != 0 ? index + index / kTopCount * kTopCount : index);
}

// Maps a float's bits to an integer with the same order. Both zeros are equal, and what is not finite is above all.
uint rank_of(uint bits) {
  const uint magnitude = bits & 0x7FFFFFFFu;
  return magnitude >= 0x7F800000u ? 0xFFFFFFFFu : bits == magnitude ? 0x80000000u + magnitude : 0x80000000u - magnitude;
}

bool reaches(uvec2 key, uvec2 threshold) {
  return key.x > threshold.x || key.x == threshold.x && key.y >= threshold.y;
}

uvec2 find_threshold(uint wanted) {
  uvec2 threshold = uvec2(0);
  [[dont_unroll]] for (uint step = 0; step < kKeyBits; ++step) {
    const uint bit = 0x80000000u >> step % 32;
    const uvec2 tried = threshold | (step < 32 ? uvec2(bit, 0) : uvec2(0, bit));
    uint own = 0;
    UNROLLED(i, kLaneKeys) own += uint(reaches(keys[i], tried));
    if (own > 0) atomicAdd(tallies[step], own);
    barrier();
    const uint count = tallies[step];
    if (count >= wanted) threshold = tried;
    if (count == wanted) break;
  }
  return threshold;
}

void main() {
  if (!has_row(kOutputRows, ROW)) return;
  if (LANE <= kKeyBits) tallies[LANE] = 0;
  UNROLLED(i, kLaneKeys) {
    const uint place = place_of(min(index_of(i), args.count - 1));
    const uint token = args.reads_blocks != 0 ? inputs[place + kTopCount] : index_of(i);
    keys[i] = index_of(i) < args.count ? uvec2(rank_of(inputs[place]), ~token) : uvec2(0);
  }
  barrier();
  const uvec2 threshold = find_threshold(min(args.count - CHUNK * kTopChunk, kTopCount));
  const uint block = row_start(ROW, args.result_width) + CHUNK * 2 * kTopCount;
  UNROLLED(i, kLaneKeys) {
    if (!reaches(keys[i], threshold)) continue;
    const uint place = block + atomicAdd(tallies[kKeyBits], 1);
    results[place] = inputs[place_of(index_of(i))];
    results[place + kTopCount] = ~keys[i].y;
  }
}
