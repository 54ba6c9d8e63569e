// The epilogue of the shaders that compute rows: add the residual, store the floats, and quantize for the next matmul.
//
// A workgroup computes a range of kRange values of one row. Value i belongs to lane i % kLanes, so loads and stores are
// coalesced, and each lane has all of its loads in flight at once.

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint kLanes = 32;      // a power of two, at least 32
layout(constant_id = 1) const uint kLaneValues = 1;  // at most 16

const uint kRange = kLanes * kLaneValues;
const uint kQuantizedGroups = kRange / 32;
#include "quantize.glsl"

#define ROW gl_WorkGroupID.y

float lane_values[kLaneValues];  // the shader leaves its results here

// The index in the row of lane_values[i]. Lanes past the end of the range repeat its last value.
uint index_in(uint begin, uint end, uint i) { return min(begin + i * kLanes + LANE, end - 1); }

// The whole workgroup must call this. If the epilogue quantizes, the range must be whole groups of 32.
void run_epilogue(Epilogue epilogue, uint begin, uint end) {
  const uint start = row_start(ROW, epilogue.width);
  if (epilogue.adds != 0)
    UNROLLED(i, kLaneValues) lane_values[i] = added(lane_values[i], addends[start + index_in(begin, end, i)]);
  UNROLLED(i, kLaneValues) {
    const uint index = begin + i * kLanes + LANE;
    if (epilogue.skips_floats == 0 && index < end) results[start + index] = lane_values[i];
  }
  if (epilogue.quantizes == 0) return;
  UNROLLED(i, kLaneValues) to_quantize[(i * kLanes + LANE) / 32][LANE % 32] = lane_values[i];
  barrier();
  const uint index = begin + LANE / 2 * 32;
  if (index < end) quantize_half(epilogue, ROW, index, LANE / 2, LANE % 2);
}
