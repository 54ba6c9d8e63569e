// The end of each shader that makes rows. The shader defines result_at().

layout(local_size_x_id = 0) in;  // a power of two, from 32

layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) writeonly buffer Rounded { uint rounded[]; };
layout(binding = 3) readonly buffer Addends { float addends[]; };

float result_at(uint row, uint index);

shared uint largest_of_lane[gl_WorkGroupSize.x];
shared int sum_of_lane[gl_WorkGroupSize.x];

// Eight lanes share a scale.
void emit_rounded(vec4 values, uint first_word, bool is_inside) {
  const uvec4 magnitudes = floatBitsToUint(values) & 0x7FFFFFFFu;
  largest_of_lane[LANE] = max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
  barrier();
  uint bits = floatBitsToUint(1e-30);
  [[unroll]] for (uint i = 0; i < 8; ++i) bits = max(bits, largest_of_lane[LANE / 8 * 8 + i]);
  const float largest = uintBitsToFloat(bits);
  const ivec4 codes = ivec4(roundEven(values * (127 / largest)));
  sum_of_lane[LANE] = codes.x + codes.y + codes.z + codes.w;
  barrier();
  if (!is_inside) return;
  const uvec4 bytes = (uvec4(codes) & 255u) << uvec4(0, 8, 16, 24);
  rounded[first_word + LANE % 8] = bytes.x | bytes.y | bytes.z | bytes.w;
  if (LANE % 4 != 0) return;
  const float scale = largest / 127;
  const int sum = sum_of_lane[LANE] + sum_of_lane[LANE + 1] + sum_of_lane[LANE + 2] + sum_of_lane[LANE + 3];
  rounded[first_word + 9 + LANE % 8 / 4] = floatBitsToUint(scale * sum);
  if (LANE % 8 == 0) rounded[first_word + 8] = floatBitsToUint(scale);
}

// The whole workgroup calls this. If the outlet rounds, the range is whole groups of 32.
void emit(Outlet outlet, uint row, uint begin, uint end) {
  const uint start = row_start(row, outlet.width);
  for (uint next = begin; next < end; next += 4 * gl_WorkGroupSize.x) {
    const uint first = next + 4 * LANE;
    precise vec4 values = vec4(0);
    [[dont_unroll]] for (uint i = 0; i < 4 && first + i < end; ++i) {
      values[i] = result_at(row, first + i);
      if (outlet.adds != 0) values[i] += addends[start + first + i];
      results[start + first + i] = values[i];
    }
    if (outlet.rounds != 0) emit_rounded(values, (start + first) / 32 * kRoundedWords, first < end);
  }
}

// For a grid of [row][four values a lane].
void emit_own_part(Outlet outlet) {
  const uint begin = gl_WorkGroupID.x * 4 * gl_WorkGroupSize.x;
  if (gl_WorkGroupID.y < row_count(outlet))
    emit(outlet, gl_WorkGroupID.y, begin, min(begin + 4 * gl_WorkGroupSize.x, outlet.width));
}
