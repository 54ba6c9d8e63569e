// AVX2 with VNNI: Intel since Alder Lake. portable/instructions.h says what each operation means.
#pragma once

#include "backends/cpu/kernels/avx2/common.h"

namespace samovar::SAMOVAR_ISA {

inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return Ints(_mm256_dpwssd_avx_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

// vpdpbusd handles codes of every width, as long as they are unsigned.
using NarrowSums = Ints;
constexpr int kByteZeroPoint = 128;

inline Ints add_products(Ints sum, Words codes, Words inputs) {
  return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(codes), __m256i(inputs)));
}

inline Ints total_of(Ints sum) { return sum; }
inline Ints as_sub_scale(Ints sub_scale) { return sub_scale; }
inline Ints total_of(Ints sum, Ints sub_scale) { return sum * sub_scale; }

}  // namespace samovar::SAMOVAR_ISA
