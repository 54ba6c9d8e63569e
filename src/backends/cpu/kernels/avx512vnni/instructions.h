// AVX-512 with VNNI: Intel since Cascade Lake, AMD since Zen 4. portable/instructions.h says what each operation means.
#pragma once

#include "backends/cpu/kernels/avx512/common.h"

namespace samovar::SAMOVAR_ISA {

inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return Ints(_mm512_dpwssd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}

// vpdpbusd handles codes of every width, as long as they are unsigned.
using NarrowSums = Ints;
constexpr int kByteZeroPoint = 128;

inline Ints add_products(Ints sum, Words codes, Words inputs) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(codes), __m512i(inputs)));
}

inline Ints total_of(Ints sum) { return sum; }
inline Ints as_sub_scale(Ints sub_scale) { return sub_scale; }
inline Ints total_of(Ints sum, Ints sub_scale) { return sum * sub_scale; }

}  // namespace samovar::SAMOVAR_ISA
