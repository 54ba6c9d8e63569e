// The end of each shader that makes rows. A workgroup has a range of one row. Its lanes take turns at the values, so
// neighbouring lanes read and write neighbouring words, and each has all of its reads under way at once.

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint kLanes = 32;  // a power of two, from 32
layout(constant_id = 1) const uint kOwn = 1;     // values that a lane has, at most 16

const uint kRange = kLanes * kOwn;
const uint kRoundedGroups = kRange / 32;
#include "rounding.glsl"

#define ROW gl_WorkGroupID.y

float own[kOwn];

// Of own[i]. Lanes past the end repeat the last value.
uint index_in(uint begin, uint end, uint i) { return min(begin + i * kLanes + LANE, end - 1); }

// The whole workgroup calls this. If the outlet rounds, the range is whole groups of 32.
void emit(Outlet outlet, uint begin, uint end) {
  const uint start = row_start(ROW, outlet.width);
  if (outlet.adds != 0) UNROLLED(i, kOwn) own[i] = added(own[i], addends[start + index_in(begin, end, i)]);
  UNROLLED(i, kOwn) {
    const uint index = begin + i * kLanes + LANE;
    if (outlet.skips_floats == 0 && index < end) results[start + index] = own[i];
  }
  if (outlet.rounds == 0) return;
  UNROLLED(i, kOwn) to_round[(i * kLanes + LANE) / 32][LANE % 32] = own[i];
  barrier();
  const uint index = begin + LANE / 2 * 32;
  if (index < end) round_half(outlet, ROW, index, LANE / 2, LANE % 2);
}
