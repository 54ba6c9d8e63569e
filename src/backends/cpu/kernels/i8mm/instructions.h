// Arm with i8mm too: Graviton 3 on, Apple M2 on.
#pragma once

#include "backends/cpu/kernels/dotprod/common.h"

namespace samovar::i8mm {

// The sums of two rows of inputs with a strip. One instruction multiplies eight columns of both rows with eight columns
// of two of the strip's rows: twice the work of add_products. The sums are exact, so the results are the same.
class RowPairs {
 public:
  static constexpr bool kExist = true;

  // From a quad of four rows in each, to both quads of two rows in each.
  static void shuffle_quads(Words& first, Words& second) {
    const Words upper_rows = vzip1q_u32(first, second);
    second = vzip2q_u32(first, second);
    first = upper_rows;
  }

  RowPairs(Ints first, Ints second) : upper_(first_halves(first, second)), lower_(second_halves(first, second)) {}

  void add_products(Words upper_rows, Words lower_rows, const int8_t* first, const int8_t* second) {
    const int8x16_t inputs = vcombine_s8(vld1_s8(first), vld1_s8(second));
    upper_ = vmmlaq_s32(upper_, inputs, int8x16_t(upper_rows));
    lower_ = vmmlaq_s32(lower_, inputs, int8x16_t(lower_rows));
  }

  void split(Ints& first, Ints& second) const {
    first = first_halves(upper_, lower_);
    second = second_halves(upper_, lower_);
  }

 private:
  static Ints first_halves(Ints a, Ints b) { return __builtin_shufflevector(a, b, 0, 1, 4, 5); }
  static Ints second_halves(Ints a, Ints b) { return __builtin_shufflevector(a, b, 2, 3, 6, 7); }

  Ints upper_;  // [row of inputs][row of the strip's first two]
  Ints lower_;
};

}  // namespace samovar::i8mm
