// NEON with the dot-product extension. portable/instructions.h says what each operation means.
#pragma once

#include <arm_neon.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace samovar::SAMOVAR_ISA {

constexpr size_t kLanes = 4;
constexpr size_t kRegisters = 32;

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using UnsignedShorts = uint16_t __attribute__((vector_size(16)));

template <class Vector>
inline void pin_register(Vector& /*sum*/) {}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Floats max_of(Floats a, Floats b) { return a > b ? a : b; }  // fmax treats a NaN differently
inline Ints round_to_ints(Floats x) { return vcvtnq_s32_f32(x); }

inline uint16x4_t load_64(const void* from) { return uint16x4_t(vld1_u8(static_cast<const uint8_t*>(from))); }
inline void store_64(void* to, uint16x4_t x) { vst1_u8(static_cast<uint8_t*>(to), uint8x8_t(x)); }

inline uint16x4_t bytes_as_halves(const void* from) {
  uint32_t bytes = 0;
  std::memcpy(&bytes, from, sizeof bytes);
  return vget_low_u16(vmovl_u8(uint8x8_t(vdup_n_u32(bytes))));
}

inline Words load_halves(const void* from) { return vmovl_u16(load_64(from)); }
inline Words load_bytes(const void* from) { return vmovl_u16(bytes_as_halves(from)); }
inline Words gather(const uint32_t* table, const uint32_t* indices) {
  return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}
inline Words look_up(const int8_t* table, Words indices) {
  return Words(vqtbl1q_s8(vld1q_s8(table), uint8x16_t(indices)));
}

inline Floats widen_f16(Words halves) { return vcvt_f32_f16(float16x4_t(vmovn_u32(halves))); }
inline Floats load_f16(const void* from) { return vcvt_f32_f16(float16x4_t(load_64(from))); }

// The shifts also put the sign in bit 14. The XOR clears that bit, or sets it for the NaN code 0x7F, whose addition
// carries into it.
inline Floats load_fp8(const void* from) {
  const auto moved = uint16x4_t(vshr_n_s16(int16x4_t(vshl_n_u16(bytes_as_halves(from), 8)), 1));
  return vcvt_f32_f16(float16x4_t(moved ^ ((moved + 0x80) & 0x4000)));
}

inline void store_f16(void* to, Floats x) { store_64(to, uint16x4_t(vcvt_f16_f32(x))); }
inline void store_shorts(void* to, Ints x) { store_64(to, uint16x4_t(vmovn_s32(x))); }
inline void store_shorts(void* to, Ints low, Ints high) {
  vst1q_u8(static_cast<uint8_t*>(to), uint8x16_t(vuzp1q_s16(int16x8_t(low), int16x8_t(high))));
}
inline void store_bytes(void* to, Ints x) {
  const int8x8_t bytes = vmovn_s16(vuzp1q_s16(int16x8_t(x), int16x8_t(x)));
  std::memcpy(to, &bytes, kLanes);
}

inline Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  return sum + Ints(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
}

// sdot handles codes of every width, as long as they are signed.
using NarrowSums = Ints;
constexpr int kByteZeroPoint = 0;

inline Ints add_products(Ints sum, Words codes, Words inputs) {
  return vdotq_s32(sum, int8x16_t(codes), int8x16_t(inputs));
}

inline Ints total_of(Ints sum) { return sum; }
inline Ints as_sub_scale(Ints sub_scale) { return sub_scale; }
inline Ints total_of(Ints sum, Ints sub_scale) { return sum * sub_scale; }

}  // namespace samovar::SAMOVAR_ISA
