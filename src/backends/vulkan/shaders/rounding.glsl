// A shader's results, and their rounding to 8 bits for the next matmul. The shader has declared kRoundedGroups.

layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) writeonly buffer RoundedCodes { uvec4 rounded_codes[]; };
layout(binding = 2) writeonly buffer RoundedFactors { vec2 rounded_factors[]; };
layout(binding = 3) readonly buffer Addends { float addends[]; };

shared float to_round[kRoundedGroups][36];  // groups of 32, which a gap keeps out of each other's banks

// Rounds 16 values of to_round[group], which starts at `index` in the row.
void round_half(Outlet outlet, uint row, uint index, uint group, uint side) {
  uint bits = floatBitsToUint(1e-30);
  UNROLLED(i, 32) bits = max(bits, magnitude_bits(to_round[group][i]));
  precise float scale = uintBitsToFloat(bits) * (1.0 / 127);
  precise float inverse = 127 / uintBitsToFloat(bits);

  // The sum with 1.5 * 2^23 is rounded to a whole number, and ends in that number's byte.
  const float kShift = 12582912;
  uvec4 codes = uvec4(0);
  uint sum = 0;
  UNROLLED(i, 16) {
    const uint shifted = floatBitsToUint(fma(to_round[group][16 * side + i], inverse, kShift));
    codes[i / 4] = bitfieldInsert(codes[i / 4], shifted, int(i % 4 * 8), 8);
    sum += shifted;
  }
  precise float scaled_sum = scale * int(sum - 16 * floatBitsToUint(kShift));

  const uint groups = outlet.width / 32;
  const uint half_index = index / 16 + side;
  rounded_codes[3 * groups * row + half_index] = codes;
  rounded_factors[2 * groups * (3 * row + 2) + half_index] = vec2(scale, scaled_sum);
}
