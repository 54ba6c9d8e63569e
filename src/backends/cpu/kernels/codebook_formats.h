// Unpacks the weight types whose codes are looked up: the IQ types, MXFP4 and NVFP4. Each weight becomes a nibble, and
// one shuffle instruction maps the nibbles to integer codes through a table of 16 levels. weight_formats.h defines the
// terms, and formats/codebook_codecs.cpp has the same layouts in scalar code.
#pragma once

#include "backends/cpu/kernels/weight_formats.h"
#include "formats/codebooks.h"

namespace samovar::SAMOVAR_ISA {

// The base of a format whose nibbles index kLevels. Levels below 64 become unsigned codes with a zero point. Larger
// levels need all 8 bits.
template <const Levels& kLevels, size_t kSubBlockSize = kGroup>
struct LevelCodes {
  static constexpr int8_t kLargest = std::ranges::max(kLevels.of);
  static constexpr int kZeroPoint = kLargest < 16 ? 16 : kLargest < 64 ? 64 : kByteZeroPoint;
  static constexpr Arithmetic kArithmetic{
      .input_format = {.sub_block_size = kSubBlockSize, .zero_point = kZeroPoint, .wide_sums = kLargest >= 16},
      .whole_bytes = kLargest >= 64};
  static constexpr Levels kCodes = [] {
    Levels codes = kLevels;
    for (int8_t& code : codes.of) code = static_cast<int8_t>(code + kZeroPoint);
    return codes;
  }();

  static Words codes_of(Words nibbles) { return look_up(kCodes.of, nibbles); }
};

// A quad's nibbles, from four words whose low nibbles hold the group's first half, and high nibbles its second.
template <size_t kBytes>
inline Words group_nibbles(Block<kBytes> block, size_t first_word, size_t quad) {
  return byte_bits<4>(block.word(first_word + quad % 4), quad / 4 * 4);
}

// Nibble `index` of the words from `first_word` on.
template <size_t kBytes>
inline Floats nibble_from(Block<kBytes> block, size_t first_word, size_t index) {
  return to_floats(Ints(block.word(first_word + index / 8) >> index % 8 * 4 & 15U));
}

struct Iq4NlBlocks : LevelCodes<kIq4Levels> {
  static constexpr size_t kBytes = 18;
  static constexpr size_t kGroups = 1;

  static Words codes(Block<kBytes> block, size_t /*group*/, size_t quad) {
    return codes_of(group_nibbles(block, 0, quad));
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.tail()); }
};

struct Iq4XsBlocks : LevelCodes<kIq4Levels> {
  static constexpr size_t kBytes = 136;
  static constexpr size_t kGroups = 8;

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return codes_of(group_nibbles(block, 2 + 4 * group, quad));
  }
  static Floats scale(Block<kBytes> block, size_t group) {
    const Words six_bits = (block.word(1) >> 4 * group & 15U) | (block.word(0) >> (12 + 2 * group) & 48U);
    return widen_f16(block.word(0)) * to_floats(Ints(six_bits) - 32);
  }
};

struct MxFp4Blocks : LevelCodes<kTwiceFp4Levels> {
  static constexpr size_t kBytes = 17;
  static constexpr size_t kGroups = 1;

  static Words codes(Block<kBytes> block, size_t /*group*/, size_t quad) {
    return codes_of(group_nibbles(block, 0, quad));
  }
  // The two smallest scales, 6e-39 and below, become 0. Blocks of zeros have them, and subnormal numbers are slow.
  static Floats scale(Block<kBytes> block, size_t /*run*/) {
    return Floats(max_of(Ints(load_bytes(block.tail())) - 1, Ints{}) << 23);
  }
};

struct NvFp4Blocks : LevelCodes<kTwiceFp4Levels, 16> {
  static constexpr size_t kBytes = 36;
  static constexpr size_t kGroups = 2;

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return codes_of(byte_bits<4>(block.word(1 + group % 2 * 4 + quad / 4 * 2 + quad % 2), quad / 2 % 2 * 4));
  }
  static Floats scale(Block<kBytes> block, size_t sub_block) {
    const Ints stored = byte_of(block.word(0), sub_block % 4);
    const Ints magnitude = stored & (stored != 0x7F) & 0x7F;
    return magnitude < 8 ? to_floats(magnitude) * 0x1p-10F : Floats((magnitude + (119 << 3)) << 20);
  }
};

// ---- IQ1, IQ2 and IQ3 ----
//
// index(block, group, i) is the group's i-th index into the codebook. An entry holds the nibbles of kEntryQuads quads.
// signs(block, group, i) gives the top bits of the nibbles of quads 2i and 2i + 1.

template <class Format>
concept HasCodebook = requires {
  Format::kBook;
};

// Spreads seven sign bits to the top bits of their nibbles. The multiplication puts a shifted copy in each byte.
inline Words seven_signs(Words bits) {
  Words copies = 0x01020408U + Words{};
  pin_register(copies);  // or the compiler emits five shifts and additions
  return (bits & 127U) * copies & 0x88888888U;
}

inline Words eight_signs(Words bits) { return seven_signs(bits) | (bits << 24 & 0x80000000U); }

// Like seven_signs(), with an eighth sign that makes the number of minus signs even. The multiplication counts them in
// the top nibble.
inline Words even_signs(Words bits) {
  const Words seven = seven_signs(bits);
  return seven | (seven * 0x11111111U & 0x80000000U);
}

// The block's scale times (sub_scale + 0.5) * unit.
template <size_t kBytes>
inline Floats midpoint_scale(Block<kBytes> block, Floats sub_scale, float unit) {
  return load_f16(block.tail()) * multiply_add(sub_scale, splat(unit), splat(unit / 2));
}

// Copies bit `place` of each lane to the top bit of all its nibbles.
inline Words common_sign(Words bits, size_t place) { return Words(Ints(bits << (31 - place)) >> 31) & 0x88888888U; }

// (2n + 1) / 8, where n is the low three bits.
inline Floats odd_eighths(Words sub_scale) {
  return multiply_add(to_floats(Ints(sub_scale & 7U)), splat(0.25F), splat(0.125F));
}

// After their 32 bytes of indices, both IQ1 types have 16 more bits for each group.
template <size_t kBytes>
inline Words iq1_high_bits(Block<kBytes> block, size_t group) {
  return block.word(8 + group / 2) >> group % 2 * 16;
}

struct Iq1SBlocks : LevelCodes<kIq1Levels> {
  static constexpr size_t kBytes = 50;
  static constexpr size_t kGroups = 8;
  static constexpr const auto& kBook = kIq1Book;
  static constexpr size_t kEntryQuads = 2;

  static Words index(Block<kBytes> block, size_t group, size_t i) {
    return Words(byte_of(block.word(group), i)) | (iq1_high_bits(block, group) >> 3 * i << 8 & 0x700U);
  }
  static Words signs(Block<kBytes> block, size_t group, size_t /*i*/) {
    return common_sign(iq1_high_bits(block, group), 15);
  }
  static Floats scale(Block<kBytes> block, size_t group) {
    return load_f16(block.tail()) * odd_eighths(iq1_high_bits(block, group) >> 12);
  }
};

struct Iq1MBlocks : LevelCodes<kIq1Levels, 16> {
  static constexpr size_t kBytes = 56;
  static constexpr size_t kGroups = 8;
  static constexpr const auto& kBook = kIq1Book;
  static constexpr size_t kEntryQuads = 2;

  static Words index(Block<kBytes> block, size_t group, size_t i) {
    return Words(byte_of(block.word(group), i)) | (iq1_high_bits(block, group) >> 4 * i << 8 & 0x700U);
  }
  static Words signs(Block<kBytes> block, size_t group, size_t i) {
    return common_sign(iq1_high_bits(block, group), 4 * i + 3);
  }
  static Floats scale(Block<kBytes> block, size_t sub_block) {
    const auto top_nibbles = [](Words halves) { return (halves >> 12 & 0x0FU) | (halves >> 24 & 0xF0U); };
    const Floats block_scale = widen_f16(top_nibbles(block.word(12)) | top_nibbles(block.word(13)) << 8);
    return block_scale * odd_eighths(block.word(12 + sub_block / 8) >> (sub_block / 4 % 2 * 16 + sub_block % 4 * 3));
  }
};

struct Iq2XxsBlocks : LevelCodes<kIq2Levels> {
  static constexpr size_t kBytes = 66;
  static constexpr size_t kGroups = 8;
  static constexpr const Codebook& kBook = kIq2XxsBook;
  static constexpr size_t kEntryQuads = 2;

  static Words index(Block<kBytes> block, size_t group, size_t i) { return Words(byte_of(block.word(2 * group), i)); }
  static Words signs(Block<kBytes> block, size_t group, size_t i) {
    return even_signs(block.word(2 * group + 1) >> 7 * i);
  }
  static Floats scale(Block<kBytes> block, size_t group) {
    return midpoint_scale(block, nibble_from(block, 2 * group + 1, 7), 0.25F);
  }
};

struct Iq2XsBlocks : LevelCodes<kIq2Levels, 16> {
  static constexpr size_t kBytes = 74;
  static constexpr size_t kGroups = 8;
  static constexpr const Codebook& kBook = kIq2XsBook;
  static constexpr size_t kEntryQuads = 2;

  static Words index(Block<kBytes> block, size_t group, size_t i) {
    return block.word(2 * group + i / 2) >> i % 2 * 16 & 511U;
  }
  static Words signs(Block<kBytes> block, size_t group, size_t i) {
    return even_signs(block.word(2 * group + i / 2) >> (i % 2 * 16 + 9));
  }
  static Floats scale(Block<kBytes> block, size_t sub_block) {
    return midpoint_scale(block, nibble_from(block, 16, sub_block), 0.25F);
  }
};

struct Iq2SBlocks : LevelCodes<kIq2Levels, 16> {
  static constexpr size_t kBytes = 82;
  static constexpr size_t kGroups = 8;
  static constexpr const Codebook& kBook = kIq2SBook;
  static constexpr size_t kEntryQuads = 2;

  static Words index(Block<kBytes> block, size_t group, size_t i) {
    const Words high = (block.word(16 + group / 4) >> group % 4 * 8) << (8 - 2 * i) & 0x300U;
    return Words(byte_of(block.word(group), i)) | high;
  }
  static Words signs(Block<kBytes> block, size_t group, size_t i) {
    return eight_signs(block.word(8 + group) >> 8 * i);
  }
  static Floats scale(Block<kBytes> block, size_t sub_block) {
    return midpoint_scale(block, nibble_from(block, 18, sub_block), 0.25F);
  }
};

struct Iq3XxsBlocks : LevelCodes<kIq3XxsLevels> {
  static constexpr size_t kBytes = 98;
  static constexpr size_t kGroups = 8;
  static constexpr const Codebook& kBook = kIq3XxsBook;
  static constexpr size_t kEntryQuads = 1;

  static Words index(Block<kBytes> block, size_t group, size_t i) {
    return Words(byte_of(block.word(2 * group + i / 4), i % 4));
  }
  static Words signs(Block<kBytes> block, size_t group, size_t i) {
    return even_signs(block.word(16 + group) >> 7 * i);
  }
  static Floats scale(Block<kBytes> block, size_t group) {
    return midpoint_scale(block, nibble_from(block, 16 + group, 7), 0.5F);
  }
};

struct Iq3SBlocks : LevelCodes<kIq3SLevels> {
  static constexpr size_t kBytes = 110;
  static constexpr size_t kGroups = 8;
  static constexpr const Codebook& kBook = kIq3SBook;
  static constexpr size_t kEntryQuads = 1;

  static Words index(Block<kBytes> block, size_t group, size_t i) {
    const Words high = (block.word(16 + group / 4) >> group % 4 * 8) << (8 - i) & 0x100U;
    return Words(byte_of(block.word(2 * group + i / 4), i % 4)) | high;
  }
  static Words signs(Block<kBytes> block, size_t group, size_t i) {
    return eight_signs(block.word(18 + group) >> 8 * i);
  }
  static Floats scale(Block<kBytes> block, size_t group) {
    return midpoint_scale(block, nibble_from(block, 26, group), 2);
  }
};

}  // namespace samovar::SAMOVAR_ISA
