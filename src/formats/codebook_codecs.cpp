// The block types whose codes are looked up in codebooks.h.
#include <cmath>

#include "formats/block_bytes.h"
#include "formats/block_codecs.h"
#include "formats/codebooks.h"

namespace samovar {

using namespace block_bytes;

namespace {

// Eight weights of an IQ1, IQ2 or IQ3 block.
struct Eight {
  float scale;
  uint32_t entry;
  uint32_t signs;  // the top bit of each one's nibble
};

template <class Read>
void decode_eights(const Levels& levels, float* weights, Read read_eight) {
  for (int i = 0; i < 32; ++i) {
    const Eight eight = read_eight(i);
    for (size_t j = 0; j < 8; ++j) {
      const uint32_t code = (eight.entry >> nibble_place(j) & 7U) | (eight.signs >> j & 1U) << 3;
      *weights++ = eight.scale * static_cast<float>(levels.of[code]);
    }
  }
}

// Seven signs are stored. The eighth makes the number of minus signs even.
uint32_t with_eighth_sign(uint32_t signs) { return (signs & 127U) | (std::popcount(signs & 127U) & 1U) << 7; }

float half_step_scale(const std::byte* block, uint32_t step, float unit) {
  return read_f16(block) * (0.5F + static_cast<float>(step)) * unit;
}

// `index` has eleven bits, and `step` three. All eight weights are shifted the same way.
Eight iq1_eight(float factor, uint32_t step, uint32_t index, bool is_shifted_down) {
  return {factor * static_cast<float>(2 * (step & 7U) + 1) / 8, kIq1Book.entries[index], is_shifted_down ? 255U : 0U};
}

int nibble_in_turn(const std::byte* nibbles, int i) { return bits(nibbles[i / 2], i % 2 * 4, 4); }

void decode_levels(const Levels& levels, float scale, const std::byte* nibbles, float* weights) {
  for (int i = 0; i < 32; ++i) weights[i] = scale * static_cast<float>(levels.of[nibble(nibbles, i)]);
}

}  // namespace

void decode_iq4_nl(const std::byte* block, float* weights) {
  decode_levels(kIq4Levels, read_f16(block), block + 2, weights);
}

// A factor, the high bit pairs and the low nibbles of eight scales, and the groups' nibbles.
void decode_iq4_xs(const std::byte* block, float* weights) {
  for (int group = 0; group < 8; ++group) {
    const int scale = nibble_in_turn(block + 4, group) | bits(block[2 + group / 4], group % 4 * 2, 2) << 4;
    decode_levels(kIq4Levels, read_f16(block) * static_cast<float>(scale - 32), block + 8 + 16 * group,
                  weights + 32 * group);
  }
}

void decode_mxfp4(const std::byte* block, float* weights) {
  decode_levels(kTwiceFp4Levels, std::ldexp(1.F, read<uint8_t>(block) - 128), block + 1, weights);
}

// Four unsigned E4M3 scales, of which a NaN counts as 0, and eight bytes for each.
void decode_nvfp4(const std::byte* block, float* weights) {
  for (int i = 0; i < 64; ++i) {
    const int stored = bits(block[i / 16], 0, 8);
    const float scale = stored == 0x7F ? 0 : from_f16((stored & 0x7F) << 7) * 128;
    const int code = bits(block[4 + i / 16 * 8 + i % 8], i % 16 / 8 * 4, 4);
    weights[i] = scale * static_cast<float>(kTwiceFp4Levels.of[code]);
  }
}

// A factor, 32 indices, and for each group 16 bits: three more for each of its indices, three of scale, and the shift.
void decode_iq1_s(const std::byte* block, float* weights) {
  decode_eights(kIq1Levels, weights, [&](int i) {
    const uint32_t high = read<uint16_t>(block + 34 + i / 4 * 2);
    const uint32_t index = read<uint8_t>(block + 2 + i) | (high >> i % 4 * 3 & 7U) << 8;
    return iq1_eight(read_f16(block), high >> 12, index, high >> 15 != 0);
  });
}

// 32 indices, and for each a nibble: three more bits, and the shift. Then four times 16 bits: the 3-bit scales of four
// runs of 16 weights, and a nibble of the f16 factor.
void decode_iq1_m(const std::byte* block, float* weights) {
  const auto scales = [&](int i) -> uint32_t { return read<uint16_t>(block + 48 + 2 * i); };
  uint16_t factor = 0;
  for (int i = 0; i < 4; ++i) factor |= scales(i) >> 12 << 4 * i;
  decode_eights(kIq1Levels, weights, [&](int i) {
    const int high = nibble_in_turn(block + 32, i);
    const uint32_t index = read<uint8_t>(block + i) | (high & 7) << 8;
    return iq1_eight(from_f16(factor), scales(i / 8) >> i / 2 % 4 * 3, index, high >= 8);
  });
}

// After the factor, each group has four indices, and a word of four times seven signs and a scale.
void decode_iq2_xxs(const std::byte* block, float* weights) {
  decode_eights(kIq2Levels, weights, [&](int i) {
    const std::byte* group = block + 2 + i / 4 * 8;
    const auto word = read<uint32_t>(group + 4);
    return Eight{half_step_scale(block, word >> 28, 0.25F), kIq2XxsBook.entries[bits(group[i % 4], 0, 8)],
                 with_eighth_sign(word >> i % 4 * 7)};
  });
}

// 32 times nine bits of index and seven signs, and a scale for each 16 weights.
void decode_iq2_xs(const std::byte* block, float* weights) {
  decode_eights(kIq2Levels, weights, [&](int i) {
    const uint32_t code = read<uint16_t>(block + 2 + 2 * i);
    return Eight{half_step_scale(block, nibble_in_turn(block + 66, i / 2), 0.25F), kIq2XsBook.entries[code & 511U],
                 with_eighth_sign(code >> 9)};
  });
}

// 32 indices, 32 bytes of signs, the indices' high bit pairs, and a scale for each 16 weights.
void decode_iq2_s(const std::byte* block, float* weights) {
  decode_eights(kIq2Levels, weights, [&](int i) {
    const int index = bits(block[2 + i], 0, 8) | bits(block[66 + i / 4], i % 4 * 2, 2) << 8;
    return Eight{half_step_scale(block, nibble_in_turn(block + 74, i / 2), 0.25F), kIq2SBook.entries[index],
                 read<uint8_t>(block + 34 + i)};
  });
}

// 64 indices, and for each group a word as in IQ2_XXS.
void decode_iq3_xxs(const std::byte* block, float* weights) {
  const auto entry = [&](int i) { return kIq3XxsBook.entries[bits(block[2 + i], 0, 8)]; };
  decode_eights(kIq3XxsLevels, weights, [&](int i) {
    const auto word = read<uint32_t>(block + 66 + i / 4 * 4);
    return Eight{half_step_scale(block, word >> 28, 0.5F), entry(2 * i) | entry(2 * i + 1) << 4,
                 with_eighth_sign(word >> i % 4 * 7)};
  });
}

// 64 indices, their ninth bits, 32 bytes of signs, and a scale for each group.
void decode_iq3_s(const std::byte* block, float* weights) {
  const auto entry = [&](int i) {
    return kIq3SBook.entries[bits(block[2 + i], 0, 8) | bits(block[66 + i / 8], i % 8, 1) << 8];
  };
  decode_eights(kIq3SLevels, weights, [&](int i) {
    return Eight{read_f16(block) * static_cast<float>(1 + 2 * nibble_in_turn(block + 106, i / 4)),
                 entry(2 * i) | entry(2 * i + 1) << 4, read<uint8_t>(block + 74 + i)};
  });
}

}  // namespace samovar
