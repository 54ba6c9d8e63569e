// Dequantization of the types that look their values up in codebooks.h: the i-quants, MXFP4 and NVFP4.
//
// In IQ1, IQ2 and IQ3, a super-block of 256 weights is 32 vectors of 8. An index selects a vector's magnitudes from a
// codebook (two indices in IQ3), and signs and scales are stored separately. d is the super-block's F16 scale, and a
// sub-block has 32 weights unless a comment says otherwise.
#include <cmath>

#include "formats/block_bytes.h"
#include "formats/block_codecs.h"
#include "formats/codebooks.h"

namespace samovar {

using namespace block_bytes;

namespace {

// Eight consecutive weights of an IQ1, IQ2 or IQ3 super-block.
struct CodebookVector {
  float scale;
  uint32_t entry;  // from the codebook: the low 3 bits of each weight's index into Levels
  uint32_t signs;  // bit j is the top bit of weight j's index
};

template <class Read>
void dequantize_vectors(const Levels& levels, float* weights, Read read_vector) {
  for (int i = 0; i < 32; ++i) {
    const CodebookVector vector = read_vector(i);
    for (size_t j = 0; j < 8; ++j) {
      const uint32_t code = (vector.entry >> nibble_place(j) & 7U) | (vector.signs >> j & 1U) << 3;
      *weights++ = vector.scale * static_cast<float>(levels.of[code]);
    }
  }
}

// Seven signs are stored. The eighth makes the number of minus signs even.
uint32_t with_eighth_sign(uint32_t signs) { return (signs & 127U) | (std::popcount(signs & 127U) & 1U) << 7; }

float half_step_scale(const std::byte* block, uint32_t step, float unit) {
  return read_f16(block) * (0.5F + static_cast<float>(step)) * unit;
}

// `index` has 11 bits, and `step`, the sub-block's scale, has 3. All eight weights get the same shift of +1/8 or -1/8.
CodebookVector iq1_vector(float d, uint32_t step, uint32_t index, bool is_shifted_down) {
  return {d * static_cast<float>(2 * (step & 7U) + 1) / 8, kIq1Book.entries[index], is_shifted_down ? 255U : 0U};
}

// Nibble `i` where each byte holds two consecutive nibbles, the low one first.
int consecutive_nibble(const std::byte* nibbles, int i) { return bits(nibbles[i / 2], i % 2 * 4, 4); }

void dequantize_levels(const Levels& levels, float scale, const std::byte* nibbles, float* weights) {
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(levels.of[nibble(nibbles, i)]);
}

}  // namespace

void dequantize_iq4_nl(const std::byte* block, float* weights) {
  dequantize_levels(kIq4Levels, read_f16(block), block + 2, weights);
}

// IQ4_XS: d, the high 2 bits and then the low 4 bits of 8 sub-block scales, and 16 bytes of 4-bit quants for each
// sub-block.
void dequantize_iq4_xs(const std::byte* block, float* weights) {
  for (int sub_block = 0; sub_block < 8; ++sub_block) {
    const int scale = consecutive_nibble(block + 4, sub_block) | bits(block[2 + sub_block / 4], sub_block % 4 * 2, 2)
                                                                     << 4;
    dequantize_levels(kIq4Levels, read_f16(block) * static_cast<float>(scale - 32), block + 8 + 16 * sub_block,
                      weights + 32 * sub_block);
  }
}

// MXFP4: a power-of-two scale (E8M0), and 32 FP4 (E2M1) values.
void dequantize_mxfp4(const std::byte* block, float* weights) {
  dequantize_levels(kTwiceFp4Levels, std::ldexp(1.F, read<uint8_t>(block) - 128), block + 1, weights);
}

// NVFP4: an unsigned E4M3 scale for each of 4 sub-blocks of 16, and then 8 bytes of FP4 values for each. A NaN scale
// counts as 0.
void dequantize_nvfp4(const std::byte* block, float* weights) {
  for (int i = 0; i < 64; ++i) {
    const int stored = bits(block[i / 16], 0, 8);
    const float scale = stored == 0x7F ? 0 : from_f16((stored & 0x7F) << 7) * 128;
    const int code = bits(block[4 + i / 16 * 8 + i % 8], i % 16 / 8 * 4, 4);
    weights[i] = scale * static_cast<float>(kTwiceFp4Levels.of[code]);
  }
}

// IQ1_S: d, the low 8 bits of 32 indices, and 16 bits for each sub-block: the high 3 bits of its 4 indices, a 3-bit
// scale, and the shift's sign.
void dequantize_iq1_s(const std::byte* block, float* weights) {
  dequantize_vectors(kIq1Levels, weights, [&](int i) {
    const uint32_t high = read<uint16_t>(block + 34 + i / 4 * 2);
    const uint32_t index = read<uint8_t>(block + 2 + i) | (high >> i % 4 * 3 & 7U) << 8;
    return iq1_vector(read_f16(block), high >> 12, index, high >> 15 != 0);
  });
}

// IQ1_M: the low 8 bits of 32 indices, and then a nibble for each index with its high 3 bits and the shift's sign. Last
// come four 16-bit words, each with the 3-bit scales of 4 sub-blocks of 16 weights, and 4 bits of d.
void dequantize_iq1_m(const std::byte* block, float* weights) {
  const auto scales = [&](int i) -> uint32_t { return read<uint16_t>(block + 48 + 2 * i); };
  uint16_t d = 0;
  for (int i = 0; i < 4; ++i) d |= scales(i) >> 12 << 4 * i;
  dequantize_vectors(kIq1Levels, weights, [&](int i) {
    const int high = consecutive_nibble(block + 32, i);
    const uint32_t index = read<uint8_t>(block + i) | (high & 7) << 8;
    return iq1_vector(from_f16(d), scales(i / 8) >> i / 2 % 4 * 3, index, high >= 8);
  });
}

// IQ2_XXS: d, and for each sub-block 4 one-byte indices and a 32-bit word with 4 x 7 sign bits and a 4-bit scale.
void dequantize_iq2_xxs(const std::byte* block, float* weights) {
  dequantize_vectors(kIq2Levels, weights, [&](int i) {
    const std::byte* sub_block = block + 2 + i / 4 * 8;
    const auto word = read<uint32_t>(sub_block + 4);
    return CodebookVector{half_step_scale(block, word >> 28, 0.25F), kIq2XxsBook.entries[bits(sub_block[i % 4], 0, 8)],
                          with_eighth_sign(word >> i % 4 * 7)};
  });
}

// IQ2_XS: d, 32 words with a 9-bit index and 7 sign bits each, and a 4-bit scale for every 16 weights.
void dequantize_iq2_xs(const std::byte* block, float* weights) {
  dequantize_vectors(kIq2Levels, weights, [&](int i) {
    const uint32_t code = read<uint16_t>(block + 2 + 2 * i);
    return CodebookVector{half_step_scale(block, consecutive_nibble(block + 66, i / 2), 0.25F),
                          kIq2XsBook.entries[code & 511U], with_eighth_sign(code >> 9)};
  });
}

// IQ2_S: d, the low 8 bits of 32 indices, 32 bytes of signs, the indices' high 2 bits, and a 4-bit scale for every 16
// weights.
void dequantize_iq2_s(const std::byte* block, float* weights) {
  dequantize_vectors(kIq2Levels, weights, [&](int i) {
    const int index = bits(block[2 + i], 0, 8) | bits(block[66 + i / 4], i % 4 * 2, 2) << 8;
    return CodebookVector{half_step_scale(block, consecutive_nibble(block + 74, i / 2), 0.25F),
                          kIq2SBook.entries[index], read<uint8_t>(block + 34 + i)};
  });
}

// IQ3_XXS: d, 64 one-byte indices, and for each sub-block a word of signs and scale as in IQ2_XXS.
void dequantize_iq3_xxs(const std::byte* block, float* weights) {
  const auto entry = [&](int i) { return kIq3XxsBook.entries[bits(block[2 + i], 0, 8)]; };
  dequantize_vectors(kIq3XxsLevels, weights, [&](int i) {
    const auto word = read<uint32_t>(block + 66 + i / 4 * 4);
    return CodebookVector{half_step_scale(block, word >> 28, 0.5F), entry(2 * i) | entry(2 * i + 1) << 4,
                          with_eighth_sign(word >> i % 4 * 7)};
  });
}

// IQ3_S: d, the low 8 bits of 64 indices, their ninth bits, 32 bytes of signs, and a 4-bit scale for each sub-block.
void dequantize_iq3_s(const std::byte* block, float* weights) {
  const auto entry = [&](int i) {
    return kIq3SBook.entries[bits(block[2 + i], 0, 8) | bits(block[66 + i / 8], i % 8, 1) << 8];
  };
  dequantize_vectors(kIq3SLevels, weights, [&](int i) {
    return CodebookVector{read_f16(block) * static_cast<float>(1 + 2 * consecutive_nibble(block + 106, i / 4)),
                          entry(2 * i) | entry(2 * i + 1) << 4, read<uint8_t>(block + 74 + i)};
  });
}

}  // namespace samovar
