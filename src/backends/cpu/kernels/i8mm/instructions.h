// Arm with dotprod and i8mm: since Graviton 3 and Apple M2.
#pragma once

#include "backends/cpu/kernels/dotprod/common.h"

namespace samovar::i8mm {

// The GEMM's accumulators for two rows of activations and one strip. One smmla instruction multiplies eight columns of
// both rows with eight columns of two of the strip's rows: twice the work of sdot. Integer sums are exact, so the
// results are the same.
class RowPairs {
 public:
  static constexpr bool kExist = true;

  // Before, each vector holds one quad of four weight rows. Afterwards, each holds both quads of two rows.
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

  Ints upper_;  // [row of activations][weight row 0 or 1]
  Ints lower_;  // [row of activations][weight row 2 or 3]
};

}  // namespace samovar::i8mm
