// How each block type unpacks, a vector of rows at a time. formats/block_codecs.cpp has the same layouts in scalar
// code.
//
// Every integer type has one meaning: weight = scale * (code - zero) + offset. A group is 32 columns, a quad is 4 of
// them, and a run is the columns that share a scale. A block has kGroups groups in kBytes bytes. In the K-quants a
// scale is the block's factor times a small integer, the run's step.
#pragma once

#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {

// One block of each row of a strip.
template <size_t kBytes>
struct Block {
  const std::byte* start;

  Words word(size_t index) const { return load<Words>(start + index * sizeof(Words)); }
  const std::byte* rest() const { return start + kBytes / 4 * sizeof(Words); }
};

// kCount bits of each byte, from bit `first`, moved to bit kTo.
template <size_t kCount, size_t kTo = 0>
inline Words byte_bits(Words bytes, size_t first) {
  constexpr uint32_t kMask = ((1U << kCount) - 1) * 0x01010101U << kTo;
  return (first >= kTo ? bytes >> (first - kTo) : bytes << (kTo - first)) & kMask;
}

inline Ints byte_of(Words word, size_t index) { return Ints(word >> 8 * index & 255U); }

// All that the products need to know of an integer type.
struct Arithmetic {
  InputForm form;
  bool has_offset = false;
  bool has_steps = false;
  bool whole_bytes = false;  // other codes are below 128
};

// Q4_0, Q4_1, Q5_0 and Q5_1: a scale, perhaps an offset, perhaps a word of fifth bits, and four words of nibbles.
template <size_t kBits, bool kHasOffset>
struct SmallBlocks {
  static constexpr size_t kBytes = (kHasOffset ? 4 : 2) + 4 * kBits;
  static constexpr size_t kGroups = 1;
  // Five-bit sums fit 16 bits only around a zero, so Q5_1 is given one, and its offset makes up for that.
  static constexpr int kZero = kBits == 5 ? 16 : kHasOffset ? 0 : 8;
  static constexpr Arithmetic kArithmetic{{.zero = kZero}, kHasOffset};

  static Words codes(Block<kBytes> block, size_t /*group*/, size_t quad) {
    constexpr size_t kNibbles = kBytes / 4 - 4;
    const Words nibbles = byte_bits<4>(block.word(kNibbles + quad % 4), quad / 4 * 4);
    if constexpr (kBits == 5) {
      // The multiplication puts a copy of the four bits under each byte, one place further each time.
      return nibbles | ((block.word(kNibbles - 1) >> 4 * quad & 15U) * 0x02040810U & 0x10101010U);
    }
    return nibbles;
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) {
    return kHasOffset ? widen_f16(block.word(0)) : load_f16(block.rest());
  }
  static Floats offset(Block<kBytes> block, size_t run) {
    return multiply_add(scale(block, run), splat(kZero), widen_f16(block.word(0) >> 16));
  }
};

// Q8_0.
struct ByteBlocks {
  static constexpr size_t kBytes = 34;
  static constexpr size_t kGroups = 1;
  static constexpr Arithmetic kArithmetic{.form = {.zero = kByteZero, .wide_sums = true}, .whole_bytes = true};

  static Words codes(Block<kBytes> block, size_t /*group*/, size_t quad) {
    return block.word(quad) ^ kByteZero * 0x01010101U;
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.rest()); }
};

// Q2_K: four words of 4-bit scales and minima, 16 of bit pairs, and two factors.
struct TwoBitBlocks {
  static constexpr size_t kBytes = 84;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.form = {.run = 16}, .has_offset = true, .has_steps = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<2>(block.word(4 + group / 4 * 8 + quad), group % 4 * 2);
  }
  static Floats factor(Block<kBytes> block) { return widen_f16(block.word(20)); }
  static Ints step(Block<kBytes> block, size_t run) { return Ints(block.word(run / 4) >> run % 4 * 8 & 15U); }
  static Floats offset(Block<kBytes> block, size_t run) {
    return -widen_f16(block.word(20) >> 16) * to_floats(Ints(block.word(run / 4) >> (run % 4 * 8 + 4) & 15U));
  }
};

// Q3_K: eight words of third bits, 16 of bit pairs, three of 6-bit scales, and a factor.
struct ThreeBitBlocks {
  static constexpr size_t kBytes = 110;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.form = {.run = 16, .zero = 4}, .has_steps = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<2>(block.word(8 + group / 4 * 8 + quad), group % 4 * 2) | byte_bits<1, 2>(block.word(quad), group);
  }
  static Floats factor(Block<kBytes> block) { return load_f16(block.rest()); }
  static Ints step(Block<kBytes> block, size_t run) {
    const Words four =
        byte_bits<4>(block.word(24 + run / 4 % 2), run / 8 * 4) | byte_bits<2, 4>(block.word(26), run / 4 * 2);
    return byte_of(four, run % 4) - 32;
  }
};

// Q4_K and Q5_K: two factors, three words of 6-bit scales and minima, perhaps eight words of fifth bits, and nibbles.
template <size_t kBits>
struct GroupedBlocks {
  static constexpr size_t kBytes = 16 + 32 * kBits;
  static constexpr size_t kGroups = 8;
  static constexpr int kZero = kBits == 5 ? 16 : 0;
  static constexpr Arithmetic kArithmetic{.form = {.zero = kZero}, .has_offset = true, .has_steps = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    const Words nibbles = byte_bits<4>(block.word(kBytes / 4 - 32 + group / 2 * 8 + quad), group % 2 * 4);
    return kBits == 5 ? nibbles | byte_bits<1, 4>(block.word(4 + quad), group) : nibbles;
  }
  static Floats factor(Block<kBytes> block) { return widen_f16(block.word(0)); }
  static Ints step(Block<kBytes> block, size_t group) { return six_bits(block, group, 0); }
  static Floats offset(Block<kBytes> block, size_t group) {
    const Floats negated = -widen_f16(block.word(0) >> 16) * to_floats(six_bits(block, group, 1));
    return kZero == 0 ? negated : multiply_add(factor(block), to_floats(step(block, group) * kZero), negated);
  }

 private:
  // Side 0 is the step, side 1 the minimum.
  static Ints six_bits(Block<kBytes> block, size_t group, size_t side) {
    const Words shared = block.word(1 + side);
    const Words four = group < 4 ? shared : byte_bits<4>(block.word(3), 4 * side) | byte_bits<2, 4>(shared, 6);
    return Ints(four >> group % 4 * 8 & 63U);
  }
};

// Q6_K: 32 words of nibbles, 16 of high bit pairs, 4 of signed scales, and a factor.
struct SixBitBlocks {
  static constexpr size_t kBytes = 210;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.form = {.run = 16, .zero = 32}, .has_steps = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<4>(block.word(group / 4 * 16 + group % 2 * 8 + quad), group % 4 / 2 * 4) |
           byte_bits<2, 4>(block.word(32 + group / 4 * 8 + quad), group % 4 * 2);
  }
  static Floats factor(Block<kBytes> block) { return load_f16(block.rest()); }
  static Ints step(Block<kBytes> block, size_t run) {
    return Ints(block.word(48 + run / 4) << (24 - run % 4 * 8)) >> 24;
  }
};

}  // namespace samovar::SAMOVAR_ISA
