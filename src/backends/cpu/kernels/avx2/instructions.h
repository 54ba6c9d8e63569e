// AVX2 with FMA and F16C. portable/instructions.h says what each operation means.
#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

namespace samovar::avx2 {

constexpr const char* kName = "avx2";
constexpr size_t kLanes = 8;
constexpr size_t kRegisters = 16;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Shorts = int16_t __attribute__((vector_size(32)));
using UnsignedShorts = uint16_t __attribute__((vector_size(32)));

template <class Vector>
inline void hold(Vector& sum) {
  Vector copy = sum;
  asm("" : "+x"(copy));
  sum = copy;
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Ints round_to_ints(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }

inline __m128i load_128(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
inline __m128i to_shorts(Ints x) {
  return _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
}

inline Words load_halves(const void* from) { return Words(_mm256_cvtepu16_epi32(load_128(from))); }
inline Floats widen_f16(Words halves) { return _mm256_cvtph_ps(to_shorts(Ints(halves << 16) >> 16)); }
inline Floats load_f16(const void* from) { return _mm256_cvtph_ps(load_128(from)); }

// Extending the sign leaves it in bit 14 too. The addition clears it there, unless 0x7F carries into it.
inline Floats load_fp8(const void* from) {
  const __m128i moved = _mm_slli_epi16(_mm_cvtepi8_epi16(_mm_loadl_epi64(static_cast<const __m128i*>(from))), 7);
  return _mm256_cvtph_ps(moved ^ (_mm_add_epi16(moved, _mm_set1_epi16(0x80)) & _mm_set1_epi16(0x4000)));
}

inline void store_f16(void* to, Floats x) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
inline void store_shorts(void* to, Ints x) { _mm_storeu_si128(static_cast<__m128i*>(to), to_shorts(x)); }
inline void store_shorts(void* to, Ints low, Ints high) {
  const __m256i shorts = _mm256_packs_epi32(__m256i(low), __m256i(high));
  _mm256_storeu_si256(static_cast<__m256i*>(to), _mm256_permute4x64_epi64(shorts, 0b11'01'10'00));
}
inline void store_bytes(void* to, Ints x) {
  _mm_storel_epi64(static_cast<__m128i*>(to), _mm_packs_epi16(to_shorts(x), to_shorts(x)));
}

inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return sum + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

using NarrowSums = UnsignedShorts;

inline NarrowSums add_products(NarrowSums sum, Words codes, Words inputs) {
  return sum + NarrowSums(_mm256_maddubs_epi16(__m256i(codes), __m256i(inputs)));
}

inline Ints total_of(NarrowSums sum) { return Ints(_mm256_madd_epi16(__m256i(sum), _mm256_set1_epi16(1))); }

constexpr int kByteZero = 0;

// The instruction wants one side unsigned, so the codes hand their signs to the inputs, which are never -128.
inline Ints add_products(Ints sum, Words codes, Words inputs) {
  const auto magnitudes = Words(_mm256_abs_epi8(__m256i(codes)));
  const auto signed_inputs = Words(_mm256_sign_epi8(__m256i(inputs), __m256i(codes)));
  return sum + total_of(add_products(NarrowSums{}, magnitudes, signed_inputs));
}

inline Ints total_of(Ints sum) { return sum; }

}  // namespace samovar::avx2
