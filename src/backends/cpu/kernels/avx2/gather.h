// Gathers eight words of a table, by loads and blends. The gather instruction is slower on AMD (by 17 to 34% of the
// whole kernel on Zen 3), and on Intel CPUs that have the microcode against Downfall.
#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

namespace samovar::SAMOVAR_ISA {

inline __m256i gather_eight(const uint32_t* table, const uint32_t* indices) {
  const auto everywhere = [&](size_t i) { return _mm256_set1_epi32(static_cast<int>(table[indices[i]])); };
  const auto two = [&](size_t i) { return _mm256_blend_epi32(everywhere(i), everywhere(i + 1), 0b1010'1010); };
  const auto four = [&](size_t i) { return _mm256_blend_epi32(two(i), two(i + 2), 0b1100'1100); };
  return _mm256_blend_epi32(four(0), four(4), 0b1111'0000);
}

}  // namespace samovar::SAMOVAR_ISA
