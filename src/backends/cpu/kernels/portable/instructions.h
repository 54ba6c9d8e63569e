// The operations that differ between instruction sets, in the compiler's own vector arithmetic: for any CPU.
// This file says what each one means; the other sets do the same faster.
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

// Keeps a sum in a register, and in the order written.
template <class Vector>
inline void hold(Vector& /*sum*/) {}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
inline Floats larger(Floats a, Floats b) { return a > b ? a : b; }

// To nearest even, for magnitudes below 2^22: beside 1.5 * 2^23, floats are spaced as integers are.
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

// Each byte, which is below 16, becomes that byte of the table.
[[gnu::noinline]] inline Words look_up(const int8_t* table, Words indices) {
  auto bytes = reinterpret_cast<int8_t __attribute__((vector_size(16)))>(indices);
  for (size_t i = 0; i < sizeof bytes; ++i) bytes[i] = table[bytes[i]];
  return Words(bytes);
}

// Of the low half of each lane.
inline Floats widen_f16(Words halves) {
  const Words moved = (halves & 0x7FFFU) << 13;
  const Words special = Words((halves & 0x7C00U) == 0x7C00U) & 0x7F800000U;
  return Floats(Words(Floats(moved) * 0x1p112F) | special | (halves & 0x8000U) << 16);
}

inline Floats load_f16(const void* from) { return widen_f16(load_halves(from)); }

// E4M3 numbers divided by 256: their bits, moved into an f16.
inline Floats load_fp8(const void* from) {
  const Words codes = load_bytes(from);
  const Words magnitude = (codes & 0x7FU) << 7;
  return widen_f16((codes & 0x80U) << 8 | magnitude | ((magnitude + 0x80U) & 0x4000U));  // 0x7F carries into a NaN
}

inline void store_f16(void* to, Floats x) {
  const uint16_t halves[kLanes]{to_f16(x[0]), to_f16(x[1]), to_f16(x[2]), to_f16(x[3])};
  std::memcpy(to, halves, sizeof halves);
}

// These take numbers that fit the signed type.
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

// Each lane gains the products of its two signed 16-bit numbers.
inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  const auto low = [](Shorts x) { return Ints(Words(x) << 16) >> 16; };
  return sum + low(a) * low(b) + (Ints(a) >> 16) * (Ints(b) >> 16);
}

// add_products gives each lane the products of four weight codes and four signed inputs.
//
// Codes of up to six bits are unsigned and go into NarrowSums, which may hold each lane's sum as two wrapping 16-bit
// halves. A run is short enough for each half to end within 16 bits, once the weights' zero has cancelled.
using NarrowSums = UnsignedShorts;

inline UnsignedShorts low_bytes(Words x) { return UnsignedShorts(Shorts(UnsignedShorts(x) << 8) >> 8); }
inline UnsignedShorts high_bytes(Words x) { return UnsignedShorts(Shorts(x) >> 8); }

inline NarrowSums add_products(NarrowSums sum, Words codes, Words inputs) {
  return sum + low_bytes(codes) * low_bytes(inputs) + high_bytes(codes) * high_bytes(inputs);
}

inline Ints total_of(NarrowSums sum) { return (Ints(Words(sum) << 16) >> 16) + (Ints(sum) >> 16); }

// The same times a signed byte, in the form that as_step() gives it.
inline Ints as_step(Ints step) { return Ints((Words(step) & 0xFFFFU) | Words(step) << 16); }
inline Ints total_of(NarrowSums sum, Ints step) { return add_pair_products(Ints{}, Shorts(sum), Shorts(step)); }

// Codes of seven bits have their total taken at each step. Codes of eight bits go into Ints. They are signed bytes with
// kByteZero added.
constexpr int kByteZero = 0;

inline Ints add_products(Ints sum, Words codes, Words inputs) {
  return sum + total_of(add_products(NarrowSums{}, codes, inputs));
}

inline Ints total_of(Ints sum) { return sum; }

}  // namespace samovar::portable
