// AVX-512 without VNNI: Skylake servers. portable/instructions.h says what each operation means.
#pragma once

#include "backends/cpu/kernels/avx512/common.h"

namespace samovar::SAMOVAR_ISA {

inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return sum + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

using NarrowSums = UnsignedShorts;

inline NarrowSums add_products(NarrowSums sum, Words codes, Words inputs) {
  return sum + NarrowSums(_mm512_maddubs_epi16(__m512i(codes), __m512i(inputs)));
}

inline Ints total_of(NarrowSums sum) { return Ints(_mm512_madd_epi16(__m512i(sum), _mm512_set1_epi16(1))); }
inline Ints as_sub_scale(Ints sub_scale) { return Ints((Words(sub_scale) & 0xFFFFU) | Words(sub_scale) << 16); }
inline Ints total_of(NarrowSums sum, Ints sub_scale) {
  return Ints(_mm512_madd_epi16(__m512i(sum), __m512i(sub_scale)));
}

constexpr int kByteZeroPoint = 0;

// pmaddubsw needs one unsigned operand, so the codes' signs are moved to the activations, which are never -128.
inline Ints add_products(Ints sum, Words codes, Words inputs) {
  const __mmask64 negative = _mm512_movepi8_mask(__m512i(codes));
  const auto signed_inputs = Words(_mm512_mask_sub_epi8(__m512i(inputs), negative, __m512i{}, __m512i(inputs)));
  return sum + total_of(add_products(NarrowSums{}, Words(_mm512_abs_epi8(__m512i(codes))), signed_inputs));
}

inline Ints total_of(Ints sum) { return sum; }

}  // namespace samovar::SAMOVAR_ISA
