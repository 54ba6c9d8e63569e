// Unpacks quantized weight blocks for the matmul, with one matrix row in each vector lane. formats/block_codecs.cpp has
// the same layouts in scalar code.
//
// Every quantized type decodes as weight = scale * (code - zero_point) + offset. The terms:
//   word       32 bits of each row's block, as one vector
//   group      32 columns, which share an activation scale. A block has kGroups groups in kBytes bytes.
//   quad       4 columns of a group, whose codes fill one word
//   sub-block  the 16 or 32 columns that share a weight scale
//
// Each format has codes(), scale(), and perhaps offset(). The K-quants replace scale() by its two factors: the float
// block_scale(), and a small integer sub_scale() for each sub-block.
#pragma once

#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {

// One block of each row of a strip, interleaved as ../panels.h describes. tail() is the bytes that fill no word.
template <size_t kBytes>
struct Block {
  const std::byte* start;

  Words word(size_t index) const { return load<Words>(start + index * sizeof(Words)); }
  const std::byte* tail() const { return start + kBytes / 4 * sizeof(Words); }
};

// Extracts kCount bits of each byte, from bit `first` on, and moves them to bit kTo.
template <size_t kCount, size_t kTo = 0>
inline Words byte_bits(Words bytes, size_t first) {
  constexpr uint32_t kMask = ((1U << kCount) - 1) * 0x01010101U << kTo;
  return (first >= kTo ? bytes >> (first - kTo) : bytes << (kTo - first)) & kMask;
}

inline Ints byte_of(Words word, size_t index) { return Ints(word >> 8 * index & 255U); }

// What the microkernel needs to know about a quantized type.
struct Arithmetic {
  InputFormat input_format;
  bool has_offset = false;
  bool has_sub_scales = false;
  bool whole_bytes = false;  // the codes need all 8 bits; otherwise they are below 128
};

// AVX2 takes four instructions for 32 products of whole bytes, and four for 32 of int16. The second kind needs fewer
// registers and no magnitudes, which makes a GEMM an eighth faster.
constexpr bool kWidensBytes = kLanes == 8 && !std::is_same_v<NarrowSums, Ints>;

// Q4_0, Q4_1, Q5_0 and Q5_1: a scale, perhaps an offset, perhaps a word of fifth bits, and four words of nibbles.
template <size_t kBits, bool kHasOffset>
struct Q4Q5Blocks {
  static constexpr size_t kBytes = (kHasOffset ? 4 : 2) + 4 * kBits;
  static constexpr size_t kGroups = 1;
  // Sums of 5-bit codes fit 16 bits only if the codes are centred, so Q5_1 gets a zero point, and offset() undoes it.
  static constexpr int kZeroPoint = kBits == 5 ? 16 : kHasOffset ? 0 : 8;
  static constexpr Arithmetic kArithmetic{{.zero_point = kZeroPoint}, kHasOffset};

  static Words codes(Block<kBytes> block, size_t /*group*/, size_t quad) {
    constexpr size_t kNibbles = kBytes / 4 - 4;
    const Words nibbles = byte_bits<4>(block.word(kNibbles + quad % 4), quad / 4 * 4);
    if constexpr (kBits == 5) {
      // The multiplication moves each of the quad's four fifth bits to bit 4 of its own byte.
      return nibbles | ((block.word(kNibbles - 1) >> 4 * quad & 15U) * 0x02040810U & 0x10101010U);
    }
    return nibbles;
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) {
    return kHasOffset ? widen_f16(block.word(0)) : load_f16(block.tail());
  }
  static Floats offset(Block<kBytes> block, size_t sub_block) {
    return multiply_add(scale(block, sub_block), splat(kZeroPoint), widen_f16(block.word(0) >> 16));
  }
};

// Q8_0: eight words of signed bytes, and a scale.
struct Q8Blocks {
  static constexpr size_t kBytes = 34;
  static constexpr size_t kGroups = 1;
  static constexpr Arithmetic kArithmetic{
      .input_format = {.zero_point = kByteZeroPoint, .wide_sums = true, .has_shorts = kWidensBytes},
      .whole_bytes = true};

  static Words codes(Block<kBytes> block, size_t /*group*/, size_t quad) {
    return block.word(quad) ^ kByteZeroPoint * 0x01010101U;
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.tail()); }
};

// Q2_K: four words of 4-bit sub-scales and minima, 16 of 2-bit codes, and the scales of the sub-scales and of the
// minima.
struct Q2KBlocks {
  static constexpr size_t kBytes = 84;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{
      .input_format = {.sub_block_size = 16}, .has_offset = true, .has_sub_scales = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<2>(block.word(4 + group / 4 * 8 + quad), group % 4 * 2);
  }
  static Floats block_scale(Block<kBytes> block) { return widen_f16(block.word(20)); }
  static Ints sub_scale(Block<kBytes> block, size_t sub_block) {
    return Ints(block.word(sub_block / 4) >> sub_block % 4 * 8 & 15U);
  }
  static Floats offset(Block<kBytes> block, size_t sub_block) {
    return -widen_f16(block.word(20) >> 16) *
           to_floats(Ints(block.word(sub_block / 4) >> (sub_block % 4 * 8 + 4) & 15U));
  }
};

// Q3_K: eight words of third bits, 16 of low bit pairs, three of 6-bit sub-scales, and the block's scale.
struct Q3KBlocks {
  static constexpr size_t kBytes = 110;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.input_format = {.sub_block_size = 16, .zero_point = 4},
                                          .has_sub_scales = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<2>(block.word(8 + group / 4 * 8 + quad), group % 4 * 2) | byte_bits<1, 2>(block.word(quad), group);
  }
  static Floats block_scale(Block<kBytes> block) { return load_f16(block.tail()); }
  static Ints sub_scale(Block<kBytes> block, size_t sub_block) {
    const Words four = byte_bits<4>(block.word(24 + sub_block / 4 % 2), sub_block / 8 * 4) |
                       byte_bits<2, 4>(block.word(26), sub_block / 4 * 2);
    return byte_of(four, sub_block % 4) - 32;
  }
};

// Q4_K and Q5_K: the scales of the sub-scales and of the minima, three words of 6-bit sub-scales and minima, in Q5_K
// eight words of fifth bits, and 32 words of nibbles.
template <size_t kBits>
struct Q4KQ5KBlocks {
  static constexpr size_t kBytes = 16 + 32 * kBits;
  static constexpr size_t kGroups = 8;
  static constexpr int kZeroPoint = kBits == 5 ? 16 : 0;
  static constexpr Arithmetic kArithmetic{
      .input_format = {.zero_point = kZeroPoint}, .has_offset = true, .has_sub_scales = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    const Words nibbles = byte_bits<4>(block.word(kBytes / 4 - 32 + group / 2 * 8 + quad), group % 2 * 4);
    return kBits == 5 ? nibbles | byte_bits<1, 4>(block.word(4 + quad), group) : nibbles;
  }
  static Floats block_scale(Block<kBytes> block) { return widen_f16(block.word(0)); }
  static Ints sub_scale(Block<kBytes> block, size_t group) { return six_bits(block, group, 0); }
  static Floats offset(Block<kBytes> block, size_t group) {
    const Floats negated = -widen_f16(block.word(0) >> 16) * to_floats(six_bits(block, group, 1));
    return kZeroPoint == 0 ? negated
                           : multiply_add(block_scale(block), to_floats(sub_scale(block, group) * kZeroPoint), negated);
  }

 private:
  // Side 0 is the sub-scale, and side 1 the minimum.
  static Ints six_bits(Block<kBytes> block, size_t group, size_t side) {
    const Words shared = block.word(1 + side);
    const Words four = group < 4 ? shared : byte_bits<4>(block.word(3), 4 * side) | byte_bits<2, 4>(shared, 6);
    return Ints(four >> group % 4 * 8 & 63U);
  }
};

// Q6_K: 32 words of nibbles, 16 of high bit pairs, four of signed sub-scales, and the block's scale.
struct Q6KBlocks {
  static constexpr size_t kBytes = 210;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.input_format = {.sub_block_size = 16, .zero_point = 32},
                                          .has_sub_scales = true};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<4>(block.word(group / 4 * 16 + group % 2 * 8 + quad), group % 4 / 2 * 4) |
           byte_bits<2, 4>(block.word(32 + group / 4 * 8 + quad), group % 4 * 2);
  }
  static Floats block_scale(Block<kBytes> block) { return load_f16(block.tail()); }
  static Ints sub_scale(Block<kBytes> block, size_t sub_block) {
    return Ints(block.word(48 + sub_block / 4) << (24 - sub_block % 4 * 8)) >> 24;
  }
};

}  // namespace samovar::SAMOVAR_ISA
