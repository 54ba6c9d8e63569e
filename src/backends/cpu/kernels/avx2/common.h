// The operations that AVX2 shares with AVX-VNNI: all but the integer dot products.
#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/avx2/gather.h"
#include "backends/cpu/kernels/single_rows.h"

namespace samovar::SAMOVAR_ISA {

constexpr size_t kLanes = 8;
constexpr size_t kRegisters = 16;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Shorts = int16_t __attribute__((vector_size(32)));
using UnsignedShorts = uint16_t __attribute__((vector_size(32)));

template <class Vector>
inline void pin_register(Vector& sum) {
  Vector copy = sum;
  asm("" : "+x"(copy));
  sum = copy;
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats max_of(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Ints round_to_ints(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }

inline __m128i load_128(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
inline __m128i to_shorts(Ints x) {
  return _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
}

inline Words load_halves(const void* from) { return Words(_mm256_cvtepu16_epi32(load_128(from))); }
inline Words load_bytes(const void* from) {
  return Words(_mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
}

inline Words gather(const uint32_t* table, const uint32_t* indices) { return Words(gather_eight(table, indices)); }
inline Words look_up(const int8_t* table, Words indices) {
  return Words(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(table)), __m256i(indices)));
}

inline Floats widen_f16(Words halves) { return _mm256_cvtph_ps(to_shorts(Ints(halves << 16) >> 16)); }
inline Floats load_f16(const void* from) { return _mm256_cvtph_ps(load_128(from)); }

// Sign extension also puts the sign in bit 14. The XOR clears that bit, or sets it for the NaN code 0x7F, whose
// addition carries into it.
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

}  // namespace samovar::SAMOVAR_ISA
