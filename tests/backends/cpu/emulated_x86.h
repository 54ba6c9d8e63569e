// Included before the kernels, this lets a CPU with only AVX2 run the AVX-512 and VNNI kernels. SIMDe emulates most of
// the intrinsics. Those that SIMDe 0.7 lacks are defined here, with two AVX2 operations or the compiler's conversions.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <cstring>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

namespace emulated {

template <class Element>
struct Sixteen {
  typedef Element Vector __attribute__((vector_size(16 * sizeof(Element))));  // NOLINT(modernize-use-using)
};

template <class From, class To, class Result, class Vector>
Result convert(Vector x) {
  return Result(__builtin_convertvector(typename Sixteen<From>::Vector(x), typename Sixteen<To>::Vector));
}

template <class Half, class Result, class Vector, class Operation>
Result by_halves(Vector x, Operation operation) {
  Half halves[2];
  std::memcpy(halves, &x, sizeof x);
  const decltype(operation(halves[0])) results[2]{operation(halves[0]), operation(halves[1])};
  Result result;
  std::memcpy(&result, results, sizeof result);
  return result;
}

}  // namespace emulated

#define BY_HALVES(Half, Result, x, ...) emulated::by_halves<Half, Result>(x, [&](Half half) { return __VA_ARGS__; })

#undef _mm512_madd_epi16  // SIMDe gives this name the wrong arguments
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_cvtps_ph
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm_storeu_epi8 simde_mm_storeu_si128
#define _mm256_storeu_epi16 simde_mm256_storeu_si256
#define _mm512_cvtepi32_epi16(x) (emulated::convert<int32_t, int16_t, __m256i>(x))
#define _mm512_cvtepi32_epi8(x) (emulated::convert<int32_t, int8_t, __m128i>(x))
#define _mm512_cvtepu16_epi32(x) (emulated::convert<uint16_t, uint32_t, __m512i>(x))
#define _mm512_cvtepu8_epi32(x) (emulated::convert<uint8_t, uint32_t, __m512i>(x))
#define _mm512_cvtph_ps(x) BY_HALVES(__m128i, __m512, x, _mm256_cvtph_ps(half))
#define _mm512_cvtps_epi32(x) BY_HALVES(__m256, __m512i, x, _mm256_cvtps_epi32(half))
#define _mm512_cvtps_ph(x, rounding) BY_HALVES(__m256, __m256i, x, _mm256_cvtps_ph(half, rounding))
