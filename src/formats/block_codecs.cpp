#include "formats/block_codecs.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "formats/block_bytes.h"

namespace samovar {

using namespace block_bytes;

namespace {

// A nibble with a fifth bit from the four bytes in front of the nibbles.
int five_bits(const std::byte* codes, int i) { return nibble(codes + 4, i) | bits(codes[i / 8], i % 8, 1) << 4; }

// Q4_K and Q5_K: two f16 factors, then twelve bytes with a 6-bit scale and minimum for each group of 32 weights.
template <class Code>
void decode_groups(const std::byte* block, float* weights, Code code) {
  const std::byte* packed = block + 4;
  for (int group = 0; group < 8; ++group) {
    const auto six_bits = [&](int side) {  // side 0 is the scale, side 1 the minimum
      const std::byte shared = packed[4 * side + group % 4];
      return static_cast<float>(group < 4 ? bits(shared, 0, 6)
                                          : bits(packed[group + 4], 4 * side, 4) | bits(shared, 6, 2) << 4);
    };
    const float scale = read_f16(block) * six_bits(0);
    const float minimum = read_f16(block + 2) * six_bits(1);
    for (int i = 0; i < 32; ++i) weights[32 * group + i] = scale * static_cast<float>(code(group, i)) - minimum;
  }
}

// Each 32 bytes hold two groups: one in the low nibbles, the next in the high ones.
int group_nibble(const std::byte* nibbles, int group, int i) {
  return bits(nibbles[group / 2 * 32 + i], group % 2 * 4, 4);
}

// Each 32 bytes hold four groups, two bits above each other.
int bit_pair(const std::byte* pairs, int i) { return bits(pairs[i / 128 * 32 + i % 32], i % 128 / 32 * 2, 2); }

// A byte is a fraction of 256, and this is one of its digits in base 3.
int ternary_digit(std::byte fraction, int place) {
  int rest = std::to_integer<int>(fraction);
  for (int i = 0; i < place; ++i) rest = rest * 3 % 256;
  return rest * 3 / 256;
}

// A block with a NaN or an infinity gets a scale that is one too, so that it is not hidden.
float largest_by_magnitude(const float* weights) {
  float largest = weights[0];
  for (int i = 1; i < 32; ++i) {
    if (std::abs(weights[i]) > std::abs(largest) || std::isnan(weights[i])) largest = weights[i];
  }
  return largest;
}

// Truncates into [lowest, highest]. A NaN becomes `lowest`.
int to_code(float value, float lowest, float highest) {
  return static_cast<int>(std::min(highest, std::max(lowest, value)));
}

}  // namespace

void decode_f32(const std::byte* block, float* weights) { *weights = read<float>(block); }
void decode_f16(const std::byte* block, float* weights) { *weights = read_f16(block); }
void decode_bf16(const std::byte* block, float* weights) { *weights = from_bf16(read<uint16_t>(block)); }

// Its bits, moved into an f16, are 1/256 of it.
void decode_f8_e4m3(const std::byte* block, float* weights) {
  const int magnitude = bits(*block, 0, 7);
  *weights = magnitude == 0x7F ? NAN : from_f16(bits(*block, 7, 1) << 15 | magnitude << 7) * 256;
}

void decode_q8_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(read<int8_t>(block + 2 + i));
}

void decode_q4_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(nibble(block + 2, i) - 8);
}

void decode_q4_1(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  const float offset = read_f16(block + 2);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(nibble(block + 4, i)) + offset;
}

void decode_q5_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(five_bits(block + 2, i) - 16);
}

void decode_q5_1(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  const float offset = read_f16(block + 2);
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(five_bits(block + 4, i)) + offset;
}

// A 4-bit scale and minimum for each 16 weights, the bit pairs, and two f16 factors.
void decode_q2_k(const std::byte* block, float* weights) {
  for (int i = 0; i < 256; ++i) {
    const float scale = read_f16(block + 80) * static_cast<float>(bits(block[i / 16], 0, 4));
    const float minimum = read_f16(block + 82) * static_cast<float>(bits(block[i / 16], 4, 4));
    weights[i] = scale * static_cast<float>(bit_pair(block + 16, i)) - minimum;
  }
}

// 32 bytes of third bits, the bit pairs, twelve bytes with a 6-bit scale for each 16 weights, and an f16 factor.
void decode_q3_k(const std::byte* block, float* weights) {
  for (int i = 0; i < 256; ++i) {
    const int run = i / 16;
    const int scale = bits(block[96 + run % 8], run / 8 * 4, 4) | bits(block[104 + run % 4], run / 4 * 2, 2) << 4;
    const int code = bit_pair(block + 32, i) | bits(block[i % 32], i / 32, 1) << 2;
    weights[i] = read_f16(block + 108) * static_cast<float>(scale - 32) * static_cast<float>(code - 4);
  }
}

void decode_q4_k(const std::byte* block, float* weights) {
  decode_groups(block, weights, [&](int group, int i) { return group_nibble(block + 16, group, i); });
}

void decode_q5_k(const std::byte* block, float* weights) {
  decode_groups(block, weights, [&](int group, int i) {
    return group_nibble(block + 48, group, i) | bits(block[16 + i], group, 1) << 4;
  });
}

// 128 bytes of low nibbles, 64 bytes of high bit pairs, a signed scale for each 16 weights, and an f16 factor.
void decode_q6_k(const std::byte* block, float* weights) {
  const float factor = read_f16(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int half = i / 128;
    const int low = bits(block[64 * half + i % 64], i % 128 / 64 * 4, 4);
    const int high = bit_pair(block + 128, i);
    const float scale = factor * static_cast<float>(read<int8_t>(block + 192 + i / 16));
    weights[i] = scale * static_cast<float>((low | high << 4) - 32);
  }
}

// An f16 scale, and a bit for each weight's sign.
void decode_q1_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 128; ++i) weights[i] = bits(block[2 + i / 8], i % 8, 1) != 0 ? scale : -scale;
}

// An f16 scale, and four consecutive weights in each byte.
void decode_q2_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block);
  for (int i = 0; i < 64; ++i) weights[i] = scale * static_cast<float>(bits(block[2 + i / 4], i % 4 * 2, 2) - 1);
}

// Three rows of bytes, and an f16 scale. The weights are a row's first digits, then its second digits, and so on.
void decode_tq1_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block + 52);
  for (const auto& [length, digits] : {std::pair{32, 5}, std::pair{16, 5}, std::pair{4, 4}}) {
    for (int i = 0; i < length * digits; ++i) {
      *weights++ = scale * static_cast<float>(ternary_digit(block[i % length], i / length) - 1);
    }
    block += length;
  }
}

// The bit pairs, and an f16 scale.
void decode_tq2_0(const std::byte* block, float* weights) {
  const float scale = read_f16(block + 64);
  for (int i = 0; i < 256; ++i) weights[i] = scale * static_cast<float>(bit_pair(block, i) - 1);
}

void encode_f32(const float* weights, std::byte* block) { write(block, *weights); }
void encode_f16(const float* weights, std::byte* block) { write(block, to_f16(*weights)); }
void encode_bf16(const float* weights, std::byte* block) { write(block, to_bf16(*weights)); }

// Rounds to nearest even, and saturates.
void encode_f8_e4m3(const float* weights, std::byte* block) {
  const float magnitude = std::min(std::abs(*weights), kLargestF8);
  const auto stored = std::bit_cast<uint32_t>(magnitude);
  uint32_t code = (stored - (120U << 23) + 0x7FFFFU + (stored >> 20 & 1U)) >> 20;
  // Floats near 2^14 are spaced as the subnormals are.
  if (magnitude < 0x1p-6F) code = std::bit_cast<uint32_t>(magnitude + 0x1p14F) - std::bit_cast<uint32_t>(0x1p14F);
  *block = static_cast<std::byte>(std::isnan(*weights) ? 0x7F : code | (std::signbit(*weights) ? 0x80 : 0));
}

void encode_q8_0(const float* weights, std::byte* block) {
  const float scale = std::abs(largest_by_magnitude(weights)) / 127;
  const float inverse = scale != 0 ? 1 / scale : 0;
  write(block, to_f16(scale));
  for (int i = 0; i < 32; ++i) {
    const float scaled = weights[i] * inverse;
    // The float below one half makes truncation round to nearest, with ties away from zero.
    write(block + 2 + i, static_cast<int8_t>(to_code(scaled + std::copysign(0x1.fffffep-2F, scaled), -127, 127)));
  }
}

// The largest weight gets the code -8, which has no positive twin, so the scale carries its sign.
void encode_q4_0(const float* weights, std::byte* block) {
  const float scale = largest_by_magnitude(weights) / -8;
  const float inverse = scale != 0 ? 1 / scale : 0;
  write(block, to_f16(scale));
  const auto code = [&](int i) { return to_code(weights[i] * inverse + 8.5F, 0, 15); };
  for (int i = 0; i < 16; ++i) block[2 + i] = static_cast<std::byte>(code(i) | code(i + 16) << 4);
}

}  // namespace samovar
