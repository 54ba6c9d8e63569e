// Conversions between f32 and f16, bf16 or FP8 (E4M3). Narrowing uses integer operations, because devices differ in how
// their own conversions round.

vec4 widen_f16(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }
vec4 widen_bf16(uvec2 words) { return uintBitsToFloat(uvec4(words << 16, words & 0xFFFF0000u).xzyw); }

// Widens two f16s exactly. A device may flush subnormal f16s to zero, and most scales of a Q6_K matrix are subnormal.
vec2 widen_scales(uint pair) {
  const uvec2 halves = uvec2(pair, pair >> 16);
  const vec2 subnormal = uintBitsToFloat(floatBitsToUint(vec2(halves & 0x3FFu) * exp2(-24)) | (halves & 0x8000u) << 16);
  return mix(unpackHalf2x16(pair), subnormal, equal(halves & 0x7C00u, uvec2(0)));
}

// Shifted into an f16, an FP8's bits give 1/256 of its value. Adding 1 to the magnitude carries only for the FP8 NaN,
// and that carry makes the f16 a NaN too.
vec4 widen_f8(uint word) {
  const uvec2 pairs = uvec2(word, word >> 8);
  const uvec2 magnitudes = pairs & 0x007F007Fu;
  const uvec2 halves = (magnitudes | (magnitudes + 0x00010001u) & 0x00800080u) << 7 | (pairs & 0x00800080u) << 8;
  precise vec4 result = widen_f16(halves).xzyw * 256;
  return result;
}

// Drops the lowest `count` bits, rounding to nearest even.
uint without_low_bits(uint bits, uint count) { return (bits + (1u << count - 1) - 1 + (bits >> count & 1)) >> count; }

uint narrow_to_f16(float x) {
  const uint bits = min(magnitude_bits(x), floatBitsToUint(65536));
  const uint magnitude =
      abs(x) < exp2(-14) ? uint(roundEven(abs(x) * exp2(24))) : without_low_bits(bits - (112u << 23), 13);
  return is_nan(x) ? 0x7E00 : magnitude | floatBitsToUint(x) >> 16 & 0x8000;
}

uint narrow_to_bf16(float x) { return is_nan(x) ? 0x7FC0 : without_low_bits(floatBitsToUint(x), 16); }

// Saturates at 448, the largest FP8 number.
uint narrow_to_f8(float x) {
  const uint bits = min(magnitude_bits(x), floatBitsToUint(448));
  const uint magnitude =
      abs(x) < exp2(-6) ? uint(roundEven(abs(x) * exp2(9))) : without_low_bits(bits - (120u << 23), 20);
  return is_nan(x) ? 0x7F : magnitude | floatBitsToUint(x) >> 24 & 0x80;
}
