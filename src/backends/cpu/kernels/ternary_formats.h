// How the block types unpack whose weights are one scale times -1, 0 or 1, or in the 2-bit ones also 2.
// formats/block_codecs.cpp has the same layouts in scalar code, and weight_formats.h the terms.
#pragma once

#include "backends/cpu/kernels/weight_formats.h"

namespace samovar::SAMOVAR_ISA {

// Q1_0 and Q2_0: a scale, and four words of consecutive weights. Q1_0's bits become the codes 0 and 2.
template <size_t kBits>
struct ConsecutiveBitBlocks {
  static constexpr size_t kBytes = 18;
  static constexpr size_t kGroups = 4 / kBits;
  static constexpr size_t kInByte = 8 / kBits;
  static constexpr Arithmetic kArithmetic{.form = {.zero = 1, .weights_in_byte = kInByte}};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<kBits, 2 - kBits>(block.word(group % kGroups * kBits + quad / kInByte), quad % kInByte * kBits);
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.rest()); }
};

// TQ2_0: 16 words of bit pairs, and a scale.
struct TernaryPairBlocks {
  static constexpr size_t kBytes = 66;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.form = {.zero = 1}};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<2>(block.word(group / 4 * 8 + quad), group % 4 * 2);
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.rest()); }
};

// TQ1_0: rows of eight words, four words and one word, whose bytes are fractions in base 3, and a scale.
struct TernaryDigitBlocks {
  static constexpr size_t kBytes = 54;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.form = {.zero = 1}};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    const size_t index = group * 8 + quad;
    if (index < 40) return digits(block.word(index % 8), index / 8);
    if (index < 60) return digits(block.word(8 + index % 4), (index - 40) / 4);
    return digits(block.word(12), index - 60);
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.rest()); }

 private:
  using Bytes = uint8_t __attribute__((vector_size(sizeof(Words))));
  using SignedBytes = int8_t __attribute__((vector_size(sizeof(Words))));

  // Tripling a byte drops its first digit, and the third of the range that it lies in is its next. Bytes are held
  // less 128, which tripling keeps, because x86 compares only signed ones.
  static Words digits(Words fractions, size_t place) {
    auto rest = Bytes(fractions ^ 0x80808080U);
    UNROLLED for (size_t i = 0; i < place; ++i) {
      Bytes twice = rest + rest;
      hold(twice);  // or the compiler multiplies, for which bytes have no instruction
      rest += twice;
    }
    return Words(SignedBytes(rest) > 42    ? SignedBytes{} + 2
                 : SignedBytes(rest) > -43 ? SignedBytes{} + 1
                                           : SignedBytes{});
  }
};

}  // namespace samovar::SAMOVAR_ISA
