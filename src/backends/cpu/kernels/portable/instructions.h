// The operations that differ between instruction sets, in the compiler's vector extensions, for any CPU. This file
// documents each operation; the other sets implement the same ones with intrinsics.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "backends/cpu/kernels/single_rows.h"
#include "base/half.h"

namespace samovar::portable {

constexpr size_t kLanes = 4;
constexpr size_t kRegisters = 16;

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using UnsignedShorts = uint16_t __attribute__((vector_size(16)));

// An optimization barrier: keeps a vector in a register, and stops the compiler from reordering the sums around it.
template <class Vector>
inline void pin_register(Vector& /*sum*/) {}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
inline Floats max_of(Floats a, Floats b) { return a > b ? a : b; }

// Rounds to nearest even, for magnitudes below 2^22. It works because floats near 1.5 * 2^23 are exactly 1 apart.
inline Ints round_to_ints(Floats x) { return Ints(Words(x + 0x1.8p23F) - 0x4B400000U); }

// kLanes 16-bit numbers, each in the low half of its lane.
inline Words load_halves(const void* from) {
  uint16_t halves[kLanes];
  std::memcpy(halves, from, sizeof halves);
  return Words{halves[0], halves[1], halves[2], halves[3]};
}

inline Words load_bytes(const void* from) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
}

inline Words gather(const uint32_t* table, const uint32_t* indices) {
  return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

// Replaces each byte b, which must be below 16, with table[b].
[[gnu::noinline]] inline Words look_up(const int8_t* table, Words indices) {
  auto bytes = reinterpret_cast<int8_t __attribute__((vector_size(16)))>(indices);
  for (size_t i = 0; i < sizeof bytes; ++i) bytes[i] = table[bytes[i]];
  return Words(bytes);
}

// Converts the f16 in the low half of each lane.
inline Floats widen_f16(Words halves) {
  const Words moved = (halves & 0x7FFFU) << 13;
  const Words special = Words((halves & 0x7C00U) == 0x7C00U) & 0x7F800000U;
  return Floats(Words(Floats(moved) * 0x1p112F) | special | (halves & 0x8000U) << 16);
}

inline Floats load_f16(const void* from) { return widen_f16(load_halves(from)); }

// Loads FP8 E4M3 numbers by moving their bits into an f16, which divides them by 256.
inline Floats load_fp8(const void* from) {
  const Words codes = load_bytes(from);
  const Words magnitude = (codes & 0x7FU) << 7;
  return widen_f16((codes & 0x80U) << 8 | magnitude | ((magnitude + 0x80U) & 0x4000U));  // 0x7F carries into a NaN
}

inline void store_f16(void* to, Floats x) {
  const uint16_t halves[kLanes]{to_f16(x[0]), to_f16(x[1]), to_f16(x[2]), to_f16(x[3])};
  std::memcpy(to, halves, sizeof halves);
}

// The next three narrow each lane, whose number must fit the signed target type.
inline void store_shorts(void* to, Ints x) {
  const auto shorts = __builtin_convertvector(x, int16_t __attribute__((vector_size(8))));
  std::memcpy(to, &shorts, sizeof shorts);
}

inline void store_shorts(void* to, Ints low, Ints high) {
  store_shorts(to, low);
  store_shorts(static_cast<int16_t*>(to) + kLanes, high);
}

inline void store_bytes(void* to, Ints x) {
  const auto bytes = __builtin_convertvector(x, int8_t __attribute__((vector_size(4))));
  std::memcpy(to, &bytes, sizeof bytes);
}

// Adds to each lane the dot product of its two signed 16-bit numbers in `a` and in `b`.
inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  const auto low = [](Shorts x) { return Ints(Words(x) << 16) >> 16; };
  return sum + low(a) * low(b) + (Ints(a) >> 16) * (Ints(b) >> 16);
}

// add_products() adds to each lane the dot product of four weight codes and four int8 activations.
//
// Codes of up to six bits are unsigned, and accumulate in NarrowSums, which may hold each lane's sum as two wrapping
// 16-bit halves. A sub-block is short enough for each half to end within 16 bits, once the zero point has cancelled.
// total_of() turns the sums into 32-bit integers.
using NarrowSums = UnsignedShorts;

inline UnsignedShorts low_bytes(Words x) { return UnsignedShorts(Shorts(UnsignedShorts(x) << 8) >> 8); }
inline UnsignedShorts high_bytes(Words x) { return UnsignedShorts(Shorts(x) >> 8); }

inline NarrowSums add_products(NarrowSums sum, Words codes, Words inputs) {
  return sum + low_bytes(codes) * low_bytes(inputs) + high_bytes(codes) * high_bytes(inputs);
}

inline Ints total_of(NarrowSums sum) { return (Ints(Words(sum) << 16) >> 16) + (Ints(sum) >> 16); }

// total_of() times a sub-scale: a signed byte, in the form that as_sub_scale() gives it.
inline Ints as_sub_scale(Ints sub_scale) { return Ints((Words(sub_scale) & 0xFFFFU) | Words(sub_scale) << 16); }
inline Ints total_of(NarrowSums sum, Ints sub_scale) {
  return add_pair_products(Ints{}, Shorts(sum), Shorts(sub_scale));
}

// 7-bit codes need total_of() after every add_products(). 8-bit codes accumulate in Ints. They are signed bytes with
// kByteZeroPoint added.
constexpr int kByteZeroPoint = 0;

inline Ints add_products(Ints sum, Words codes, Words inputs) {
  return sum + total_of(add_products(NarrowSums{}, codes, inputs));
}

inline Ints total_of(Ints sum) { return sum; }

}  // namespace samovar::portable
