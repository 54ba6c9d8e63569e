// AVX2 with FMA and F16C. portable/instructions.h says what each operation means.
#pragma once

#include "backends/cpu/kernels/avx2/common.h"

namespace samovar::avx2 {

inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return sum + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

using NarrowSums = UnsignedShorts;

inline NarrowSums add_products(NarrowSums sum, Words codes, Words inputs) {
  return sum + NarrowSums(_mm256_maddubs_epi16(__m256i(codes), __m256i(inputs)));
}

inline Ints total_of(NarrowSums sum) { return Ints(_mm256_madd_epi16(__m256i(sum), _mm256_set1_epi16(1))); }
inline Ints as_sub_scale(Ints sub_scale) {
  return Ints(_mm256_blend_epi16(__m256i(sub_scale), __m256i(Words(sub_scale) << 16), 0b1010'1010));
}
inline Ints total_of(NarrowSums sum, Ints sub_scale) {
  return Ints(_mm256_madd_epi16(__m256i(sum), __m256i(sub_scale)));
}

constexpr int kByteZeroPoint = 0;

// pmaddubsw needs one unsigned operand, so the codes' signs are moved to the activations, which are never -128.
inline Ints add_products(Ints sum, Words codes, Words inputs) {
  const auto magnitudes = Words(_mm256_abs_epi8(__m256i(codes)));
  const auto signed_inputs = Words(_mm256_sign_epi8(__m256i(inputs), __m256i(codes)));
  return sum + total_of(add_products(NarrowSums{}, magnitudes, signed_inputs));
}

inline Ints total_of(Ints sum) { return sum; }

}  // namespace samovar::avx2
