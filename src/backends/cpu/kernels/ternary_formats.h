// Unpacks the binary and ternary weight types, whose weights are a scale times -1, 0 or 1. The 2-bit types also allow
// 2. weight_formats.h defines the terms, and formats/block_codecs.cpp has the same layouts in scalar code.
#pragma once

#include "backends/cpu/kernels/weight_formats.h"

namespace samovar::SAMOVAR_ISA {

// Q1_0 and Q2_0: a scale, and four words of consecutive weights. Q1_0's bits become the codes 0 and 2.
template <size_t kBits>
struct Q1Q2Blocks {
  static constexpr size_t kBytes = 18;
  static constexpr size_t kGroups = 4 / kBits;
  static constexpr size_t kInByte = 8 / kBits;
  static constexpr Arithmetic kArithmetic{.input_format = {.zero_point = 1, .weights_in_byte = kInByte}};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<kBits, 2 - kBits>(block.word(group % kGroups * kBits + quad / kInByte), quad % kInByte * kBits);
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.tail()); }
};

// TQ2_0: 16 words of bit pairs, and a scale.
struct Tq2Blocks {
  static constexpr size_t kBytes = 66;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.input_format = {.zero_point = 1}};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    return byte_bits<2>(block.word(group / 4 * 8 + quad), group % 4 * 2);
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.tail()); }
};

// TQ1_0: sections of eight words, four words and one word, and a scale. Each byte is a fraction whose base-3 digits are
// the codes.
struct Tq1Blocks {
  static constexpr size_t kBytes = 54;
  static constexpr size_t kGroups = 8;
  static constexpr Arithmetic kArithmetic{.input_format = {.zero_point = 1}};

  static Words codes(Block<kBytes> block, size_t group, size_t quad) {
    const size_t index = group * 8 + quad;
    if (index < 40) return digits(block.word(index % 8), index / 8);
    if (index < 60) return digits(block.word(8 + index % 4), (index - 40) / 4);
    return digits(block.word(12), index - 60);
  }
  static Floats scale(Block<kBytes> block, size_t /*run*/) { return load_f16(block.tail()); }

 private:
  using Bytes = uint8_t __attribute__((vector_size(sizeof(Words))));
  using SignedBytes = int8_t __attribute__((vector_size(sizeof(Words))));

  // Digit `place` of each byte. Multiplying by 3 drops a byte's first digit, and the next digit is then the third of
  // the range that the byte lies in. x86 compares only signed bytes, so they are biased by -128, which tripling
  // preserves.
  static Words digits(Words fractions, size_t place) {
    auto rest = Bytes(fractions ^ 0x80808080U);
    UNROLLED for (size_t i = 0; i < place; ++i) {
      Bytes twice = rest + rest;
      pin_register(twice);  // or the compiler multiplies, and bytes have no such instruction
      rest += twice;
    }
    return Words(SignedBytes(rest) > 42    ? SignedBytes{} + 2
                 : SignedBytes(rest) > -43 ? SignedBytes{} + 1
                                           : SignedBytes{});
  }
};

}  // namespace samovar::SAMOVAR_ISA
