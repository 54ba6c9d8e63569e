#include "formats/block_codecs.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "formats/block_bytes.h"

namespace samovar {

using namespace block_bytes;

namespace {

// Quant `i` of a Q5_0 or Q5_1 block: 4 bytes hold the fifth bits, and the 16 bytes after them the nibbles.
int five_bits(const std::byte* codes, int i) { return nibble(codes + 4, i) | bits(codes[i / 8], i % 8, 1) << 4; }

// Q4_K and Q5_K: weight = d * scale * quant - dmin * min. The super-block starts with d and dmin in F16. Then 12 bytes
// pack a 6-bit scale and a 6-bit min for each of its 8 sub-blocks of 32 weights.
template <class Quant>
void dequantize_with_mins(const std::byte* block, float* weights, Quant quant) {
  const std::byte* packed = block + 4;
  for (int sub_block = 0; sub_block < 8; ++sub_block) {
    const auto six_bits = [&](int field) {  // field 0 is the scale, and field 1 the min
      const std::byte shared = packed[4 * field + sub_block % 4];
      return static_cast<float>(sub_block < 4 ? bits(shared, 0, 6)
                                              : bits(packed[sub_block + 4], 4 * field, 4) | bits(shared, 6, 2) << 4);
    };
    const float scale = read_f16(block) * six_bits(0);
    const float min = read_f16(block + 2) * six_bits(1);
    for (int i = 0; i < 32; ++i) weights[32 * sub_block + i] = scale * static_cast<float>(quant(sub_block, i)) - min;
  }
}

// Every 32 bytes hold two sub-blocks: one in the low nibbles, and the next in the high nibbles.
int sub_block_nibble(const std::byte* nibbles, int sub_block, int i) {
  return bits(nibbles[sub_block / 2 * 32 + i], sub_block % 2 * 4, 4);
}

// The 2-bit field of weight `i`. Every 32 bytes hold 128 weights: the first 32 in bits 0-1, the next 32 in bits 2-3,
// and so on.
int two_bits(const std::byte* pairs, int i) { return bits(pairs[i / 128 * 32 + i % 32], i % 128 / 32 * 2, 2); }

// TQ1_0 packs up to five base-3 digits into a byte. The byte is read as a fraction of 256, and this is that fraction's
// digit number `place` in base 3.
int ternary_digit(std::byte fraction, int place) {
  int rest = std::to_integer<int>(fraction);
  for (int i = 0; i < place; ++i) rest = rest * 3 % 256;
  return rest * 3 / 256;
}

// The weight with the largest magnitude in a block of 32. A NaN or an infinity is returned too, so that it shows in the
// block's scale instead of being hidden.
float largest_by_magnitude(const float* weights) {
  float largest = weights[0];
  for (int i = 1; i < 32; ++i) {
    if (std::abs(weights[i]) > std::abs(largest) || std::isnan(weights[i])) largest = weights[i];
  }
  return largest;
}

// Truncates into [lowest, highest]. A NaN becomes `lowest`.
int to_quant(float value, float lowest, float highest) {
  return static_cast<int>(std::min(highest, std::max(lowest, value)));
}

}  // namespace

void dequantize_f32(const std::byte* block, float* weights) { *weights = read<float>(block); }
void dequantize_f16(const std::byte* block, float* weights) { *weights = read_f16(block); }
void dequantize_bf16(const std::byte* block, float* weights) { *weights = from_bf16(read<uint16_t>(block)); }

// Placed in an F16, the sign, exponent and mantissa give 1/256 of the value, because the exponent biases differ by 8.
void dequantize_f8_e4m3(const std::byte* block, float* weights) {
  const int magnitude = bits(*block, 0, 7);
  *weights = magnitude == 0x7F ? NAN : from_f16(bits(*block, 7, 1) << 15 | magnitude << 7) * 256;
}

void dequantize_q8_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(read<int8_t>(block + 2 + i));
}

void dequantize_q4_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(nibble(block + 2, i) - 8);
}

void dequantize_q4_1(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  const float offset = read_f16(block + 2);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(nibble(block + 4, i)) + offset;
}

void dequantize_q5_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(five_bits(block + 2, i) - 16);
}

void dequantize_q5_1(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  const float offset = read_f16(block + 2);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(five_bits(block + 4, i)) + offset;
}

// Q2_K: a 4-bit scale and a 4-bit min for each sub-block of 16 weights, 64 bytes of 2-bit quants, and d and dmin in
// F16.
void dequantize_q2_k(const std::byte* block, float* weights) {
  for (int i = 0; i < 256; ++i) {
    const float scale = read_f16(block + 80) * static_cast<float>(bits(block[i / 16], 0, 4));
    const float min = read_f16(block + 82) * static_cast<float>(bits(block[i / 16], 4, 4));
    weights[i] = scale * static_cast<float>(two_bits(block + 16, i)) - min;
  }
}

// Q3_K: 32 bytes with each quant's high bit, 64 bytes with its low 2 bits, 12 bytes with a 6-bit scale for each
// sub-block of 16 weights, and d in F16.
void dequantize_q3_k(const std::byte* block, float* weights) {
  for (int i = 0; i < 256; ++i) {
    const int sub_block = i / 16;
    const int scale = bits(block[96 + sub_block % 8], sub_block / 8 * 4, 4) |
                      bits(block[104 + sub_block % 4], sub_block / 4 * 2, 2) << 4;
    const int quant = two_bits(block + 32, i) | bits(block[i % 32], i / 32, 1) << 2;
    weights[i] = read_f16(block + 108) * static_cast<float>(scale - 32) * static_cast<float>(quant - 4);
  }
}

// Q4_K: 16 bytes of scales and mins, and 128 bytes of 4-bit quants.
void dequantize_q4_k(const std::byte* block, float* weights) {
  dequantize_with_mins(block, weights,
                       [&](int sub_block, int i) { return sub_block_nibble(block + 16, sub_block, i); });
}

// Q5_K: 16 bytes of scales and mins, 32 bytes with each quant's fifth bit, and 128 bytes with its low 4 bits.
void dequantize_q5_k(const std::byte* block, float* weights) {
  dequantize_with_mins(block, weights, [&](int sub_block, int i) {
    return sub_block_nibble(block + 48, sub_block, i) | bits(block[16 + i], sub_block, 1) << 4;
  });
}

// Q6_K: 128 bytes with each quant's low 4 bits, 64 bytes with its high 2 bits, an int8 scale for each sub-block of 16
// weights, and d in F16.
void dequantize_q6_k(const std::byte* block, float* weights) {
  const float d = read_f16(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int half = i / 128;
    const int low = bits(block[64 * half + i % 64], i % 128 / 64 * 4, 4);
    const int high = two_bits(block + 128, i);
    const float scale = d * static_cast<float>(read<int8_t>(block + 192 + i / 16));
    weights[i] = scale * static_cast<float>((low | high << 4) - 32);
  }
}

// Q1_0: an F16 scale, and a sign bit for each of 128 weights.
void dequantize_q1_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 128; ++i) weights[i] = bits(block[2 + i / 8], i % 8, 1) != 0 ? scale : -scale;
}

// Q2_0: an F16 scale, and 64 2-bit quants, four consecutive ones in each byte.
void dequantize_q2_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 64; ++i) weights[i] = scale * static_cast<float>(bits(block[2 + i / 4], i % 4 * 2, 2) - 1);
}

// TQ1_0: sections of 32, 16 and 4 bytes of ternary digits, and an F16 scale. Within a section, the weights are the
// first digit of every byte, then the second digit of every byte, and so on.
void dequantize_tq1_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block + 52);
  for (const auto& [length, digits] : {std::pair{32, 5}, std::pair{16, 5}, std::pair{4, 4}}) {
    for (int i = 0; i < length * digits; ++i) {
      *weights++ = scale * static_cast<float>(ternary_digit(block[i % length], i / length) - 1);
    }
    block += length;
  }
}

// TQ2_0: 64 bytes of 2-bit quants, and an F16 scale.
void dequantize_tq2_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block + 64);
  for (int i = 0; i < 256; ++i) weights[i] = scale * static_cast<float>(two_bits(block, i) - 1);
}

void quantize_f32(const float* weights, std::byte* block) { write(block, *weights); }
void quantize_f16(const float* weights, std::byte* block) { write(block, to_f16(*weights)); }
void quantize_bf16(const float* weights, std::byte* block) { write(block, to_bf16(*weights)); }

// Rounds to nearest even, and saturates.
void quantize_f8_e4m3(const float* weights, std::byte* block) {
  const float magnitude = std::min(std::abs(*weights), kLargestF8);
  const auto stored = std::bit_cast<uint32_t>(magnitude);
  uint32_t code = (stored - (120U << 23) + 0x7FFFFU + (stored >> 20 & 1U)) >> 20;
  // A subnormal. Floats near 2^14 are 2^-9 apart, as E4M3 subnormals are, so adding 2^14 does the rounding.
  if (magnitude < 0x1p-6F) code = std::bit_cast<uint32_t>(magnitude + 0x1p14F) - std::bit_cast<uint32_t>(0x1p14F);
  *block = static_cast<std::byte>(std::isnan(*weights) ? 0x7F : code | (std::signbit(*weights) ? 0x80 : 0));
}

void quantize_q8_0(const float* weights, std::byte* block) {
  const float scale = std::abs(largest_by_magnitude(weights)) / 127;
  const float inverse = scale != 0 ? 1 / scale : 0;
  write(block, to_f16(scale));
  for (int i = 0; i < 32; ++i) {
    const float scaled = weights[i] * inverse;
    // Adding the largest float below 0.5 and then truncating rounds to nearest, with ties away from zero.
    write(block + 2 + i, static_cast<int8_t>(to_quant(scaled + std::copysign(0x1.fffffep-2F, scaled), -127, 127)));
  }
}

// Quants run from -8 to 7. The weight with the largest magnitude is mapped to -8, so the scale may be negative.
void quantize_q4_0(const float* weights, std::byte* block) {
  const float scale = largest_by_magnitude(weights) / -8;
  const float inverse = scale != 0 ? 1 / scale : 0;
  write(block, to_f16(scale));
  const auto quant = [&](int i) { return to_quant(weights[i] * inverse + 8.5F, 0, 15); };
  for (int i = 0; i < 16; ++i) block[2 + i] = static_cast<std::byte>(quant(i) | quant(i + 16) << 4);
}

}  // namespace samovar
