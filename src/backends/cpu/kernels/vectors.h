// The SIMD helpers that all kernels use. The sources in this folder are compiled once for each instruction set, into
// the namespace that SAMOVAR_ISA names. That set's instructions.h supplies the vector types and the basic operations.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include SAMOVAR_ISA_INSTRUCTIONS

// For loops over arrays of vectors, which stay in registers only if every index is a constant. With sanitizers or
// emulated instructions, unrolling would only add minutes of compile time.
#if defined(SAMOVAR_SANITIZED) || defined(SAMOVAR_EMULATED)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif
#define NOT_UNROLLED _Pragma("GCC unroll 1")

namespace samovar::SAMOVAR_ISA {

// Whether to unroll less, for builds in which compile time matters more than speed.
#ifdef SAMOVAR_COMPACT
constexpr bool kIsCompact = true;
#else
constexpr bool kIsCompact = false;
#endif

constexpr size_t kLineBytes = 64;  // of a cache line

constexpr size_t cache_lines_in(size_t bytes) { return (bytes + kLineBytes - 1) / kLineBytes; }
constexpr size_t min_of(size_t a, size_t b) { return a < b ? a : b; }

template <class Vector = Floats>
inline Vector load(const void* from) {
  Vector x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

template <class Vector>
inline void store(void* to, Vector x) {
  std::memcpy(to, &x, sizeof x);
}

// Loads at most `count` floats, for the tail of a row. The other lanes are 0.
inline Floats load_up_to(const float* from, size_t count) {
  if (count >= kLanes) [[likely]]
    return load(from);
  Floats x{};
  std::memcpy(&x, from, count * sizeof(float));
  return x;
}

inline void store_up_to(float* to, Floats x, size_t count) {
  if (count >= kLanes) [[likely]]
    return store(to, x);
  std::memcpy(to, &x, count * sizeof(float));
}

inline Floats splat(float x) { return x - Floats{}; }

// The 32 bits at `from`, in every lane.
template <class Vector>
inline Vector broadcast(const void* from) {
  return Vector(load<uint32_t>(from) + Words{});
}

inline Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
inline Floats load_bf16(const void* from) { return Floats(load_halves(from) << 16); }

// The bits of |x|. As integers they sort like the magnitudes, with NaN above all, so their maximum propagates a NaN.
inline Ints magnitude_bits(Floats x) { return Ints(x) & 0x7FFFFFFF; }
inline Ints max_of(Ints a, Ints b) { return a > b ? a : b; }

// Lane i trades places with lane i ^ kDistance.
template <size_t kDistance, class Vector>
inline Vector swap_lanes(Vector x) {
  return [x]<size_t... kLane>(std::index_sequence<kLane...>) {
    return Vector(__builtin_shufflevector(Words(x), Words(x), (kLane ^ kDistance)...));
  }
  (std::make_index_sequence<kLanes>());
}

// Horizontal reduction: each lane gets the combination of its aligned group of kCount lanes.
template <size_t kCount = kLanes, class Vector, class Combine>
inline Vector fold(Vector x, Combine combine) {
  if constexpr (kCount == 1) {
    return x;
  } else {
    return fold<kCount / 2>(combine(x, swap_lanes<kCount / 2>(x)), combine);
  }
}

template <size_t kCount = kLanes, class Vector>
inline Vector sum_of_lanes(Vector x) {
  return fold<kCount>(x, [](Vector a, Vector b) { return a + b; });
}

template <class Vector>
inline Vector largest_lane(Vector x) {
  return fold(x, [](Vector a, Vector b) { return max_of(a, b); });
}

// The factor that maps magnitudes up to `largest` to codes up to `limit`. It stays finite if `largest` is 0 or tiny,
// and such numbers are then quantized to 0.
inline Floats inverse_scale(Floats largest, float limit) { return limit / max_of(largest, splat(1e-30F)); }

// Replaces each x, which must be below 127, with 2^x within 1e-7. Results under 2^-63.5 are 0, which keeps slow
// subnormal numbers out of later sums. The vectors go through each step together, so that no step waits for the one
// before.
template <size_t kCount>
inline void fast_exp2(Floats (&x)[kCount]) {
  // The polynomial is 2^63 times too large, and the power of two as much too small. For x = -64 that power is 0.
  constexpr float kExcess = 0x1p63F;
  constexpr float kRounder = 0x1.8p23F + 64;  // leaves the nearest integer, as a biased exponent, in the low bits
  constexpr float kCoefficients[]{0.00967151281F, 0.0555073374F, 0.240222421F, 0.693146978F, 1};
  Floats rounded[kCount];
  Floats rest[kCount];
  UNROLLED for (size_t i = 0; i < kCount; ++i) {
    const Floats held = max_of(splat(-64), x[i]);  // in this order, it keeps a NaN
    rounded[i] = held + kRounder;
    rest[i] = held - (rounded[i] - kRounder);
    x[i] = splat(0.00132647272F * kExcess);
  }
  UNROLLED for (const float coefficient : kCoefficients) {
    UNROLLED for (size_t i = 0; i < kCount; ++i) x[i] = multiply_add(rest[i], x[i], splat(coefficient * kExcess)),
                                                 pin_register(x[i]);
  }
  UNROLLED for (size_t i = 0; i < kCount; ++i) x[i] *= Floats(Words(rounded[i]) << 23);
}

inline Floats fast_exp2(Floats x) {
  Floats one[]{x};
  fast_exp2(one);
  return one[0];
}

// Cuts `count` rows into the fewest tiles of at most kMaxSize, and calls tile(size, first row) for each. `size` is a
// compile-time constant. The sizes differ by at most one, because a small tile hides no latency.
template <size_t kMaxSize, class Tile>
inline void for_each_tile(size_t count, Tile tile, size_t first = 0) {
  size_t tiles_left = (count - first + kMaxSize - 1) / kMaxSize;
  for (; count - first > tiles_left * (kMaxSize - 1); first += kMaxSize, --tiles_left)
    tile(std::integral_constant<size_t, kMaxSize>(), first);
  if constexpr (kMaxSize > 1) {
    if (first < count) for_each_tile<kMaxSize - 1>(count, tile, first);
  }
}

// An optimization barrier for an index or a pointer. Without it, g++ computes every address of an unrolled loop body
// ahead of the loop, and keeps them on the stack.
template <class Scalar>
inline Scalar opaque(Scalar x) {
  asm volatile("" : "+r"(x));
  return x;
}

// The target of a prefetch. L2 can have more misses outstanding than L1, which matters when memory latency is high.
enum class CacheLevel { first, second };

// A prefetch never faults, so it may point anywhere.
template <CacheLevel kLevel = CacheLevel::second>
void prefetch(const void* base, size_t offset) {
  constexpr int kLocality = kLevel == CacheLevel::first ? 3 : 2;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset), 0, kLocality);
  asm volatile("");  // g++ drops calls to a function that only prefetches, as having no effect
}

}  // namespace samovar::SAMOVAR_ISA
