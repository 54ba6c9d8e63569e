// What kernels are written in. The sources of this folder are compiled once for each instruction set, each time into
// the namespace that SAMOVAR_ISA names, on top of that set's instructions.h.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include SAMOVAR_ISA_INSTRUCTIONS

// For loops over registers, which exist only if every index is a constant. With a sanitizer's check at every access,
// or with emulated instructions, unrolling would only cost minutes of compiling.
#if defined(SAMOVAR_SANITIZED) || defined(SAMOVAR_EMULATED)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif
#define NOT_UNROLLED _Pragma("GCC unroll 1")

namespace samovar::SAMOVAR_ISA {

// Whether to spare the compiler code that only a fast machine would gain from.
#ifdef SAMOVAR_COMPACT
constexpr bool kIsCompact = true;
#else
constexpr bool kIsCompact = false;
#endif

constexpr size_t kLine = 64;  // bytes that memory moves at a time

constexpr size_t lines_in(size_t bytes) { return (bytes + kLine - 1) / kLine; }
constexpr size_t least(size_t a, size_t b) { return a < b ? a : b; }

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

// For the end of a row: at most `count` floats. The other lanes are 0.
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

// Magnitudes order as their bits do, and a NaN's come last. A maximum of these never hides one.
inline Ints magnitude_bits(Floats x) { return Ints(x) & 0x7FFFFFFF; }
inline Ints larger(Ints a, Ints b) { return a > b ? a : b; }

// Lane i trades places with lane i ^ kDistance.
template <size_t kDistance, class Vector>
inline Vector swap_lanes(Vector x) {
  return [x]<size_t... kLane>(std::index_sequence<kLane...>) {
    return Vector(__builtin_shufflevector(Words(x), Words(x), (kLane ^ kDistance)...));
  }
  (std::make_index_sequence<kLanes>());
}

// Gives every lane the combination of its run of kCount lanes.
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
  return fold(x, [](Vector a, Vector b) { return larger(a, b); });
}

// What scales numbers of magnitude up to `largest` to codes of magnitude up to `limit`. Numbers too small for that
// become 0.
inline Floats code_factor(Floats largest, float limit) { return limit / larger(largest, splat(1e-30F)); }

// 2^x within 1e-7, for x below 127. Results under 2^-64 are 0, which keeps slow subnormal numbers out of later sums.
inline Floats power_of_two(Floats x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // leaves the nearest integer, as a biased exponent, in the low bits
  const Floats rounded = x + kRounder;
  const Floats rest = x - (rounded - kRounder);
  Floats y = multiply_add(rest, splat(0.00132647272F), splat(0.00967151281F));
  y = multiply_add(rest, y, splat(0.0555073374F));
  y = multiply_add(rest, y, splat(0.240222421F));
  y = multiply_add(rest, y, splat(0.693146978F));
  y = multiply_add(rest, y, splat(1));
  return x < -64.F ? Floats{} : y * Floats(Words(rounded) << 23);
}

// Calls tile(size, first) for consecutive tiles of `count` rows. `size` is a constant of at most kMost.
template <size_t kMost, class Tile>
inline void for_each_tile(size_t count, Tile tile, size_t first = 0) {
  for (; count - first >= kMost; first += kMost) tile(std::integral_constant<size_t, kMost>(), first);
  if constexpr (kMost > 1) {
    if (first < count) for_each_tile<kMost - 1>(count, tile, first);
  }
}

// The second-level cache can wait for more lines at once than the first. That counts where memory is slow to answer.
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
