// The operations that AVX-512 has with and without VNNI: all but the integer dot products.
#pragma once

// g++ 12 warns about the header's deliberately undefined vectors.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/avx2/gather.h"
#include "backends/cpu/kernels/single_rows.h"

namespace samovar::SAMOVAR_ISA {

constexpr size_t kLanes = 16;
constexpr size_t kRegisters = 32;

using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Shorts = int16_t __attribute__((vector_size(64)));
using UnsignedShorts = uint16_t __attribute__((vector_size(64)));

template <class Vector>
inline void pin_register([[maybe_unused]] Vector& sum) {
#ifndef SAMOVAR_EMULATED
  Vector copy = sum;
  asm("" : "+v"(copy));
  sum = copy;
#endif
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats max_of(Floats a, Floats b) { return _mm512_max_ps(a, b); }
inline Ints round_to_ints(Floats x) { return Ints(_mm512_cvtps_epi32(x)); }

inline Words load_halves(const void* from) { return Words(_mm512_cvtepu16_epi32(_mm256_loadu_epi16(from))); }
inline Words load_bytes(const void* from) { return Words(_mm512_cvtepu8_epi32(_mm_loadu_epi8(from))); }
inline Words gather(const uint32_t* table, const uint32_t* indices) {
  return Words(
      _mm512_inserti64x4(_mm512_castsi256_si512(gather_eight(table, indices)), gather_eight(table, indices + 8), 1));
}
inline Words look_up(const int8_t* table, Words indices) {
  return Words(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_epi8(table)), __m512i(indices)));
}

inline Floats widen_f16(Words halves) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(halves))); }
inline Floats load_f16(const void* from) { return _mm512_cvtph_ps(_mm256_loadu_epi16(from)); }

// Sign extension also puts the sign in bit 14. The XOR clears that bit, or sets it for the NaN code 0x7F, whose
// addition carries into it.
inline Floats load_fp8(const void* from) {
  const __m256i moved = _mm256_slli_epi16(_mm256_cvtepi8_epi16(_mm_loadu_epi8(from)), 7);
  return _mm512_cvtph_ps(moved ^ (_mm256_add_epi16(moved, _mm256_set1_epi16(0x80)) & _mm256_set1_epi16(0x4000)));
}

inline void store_f16(void* to, Floats x) { _mm256_storeu_epi16(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
inline void store_shorts(void* to, Ints x) { _mm256_storeu_epi16(to, _mm512_cvtepi32_epi16(__m512i(x))); }
inline void store_shorts(void* to, Ints low, Ints high) {
  store_shorts(to, low);
  store_shorts(static_cast<int16_t*>(to) + kLanes, high);
}
inline void store_bytes(void* to, Ints x) { _mm_storeu_epi8(to, _mm512_cvtepi32_epi8(__m512i(x))); }

}  // namespace samovar::SAMOVAR_ISA
