// Conversions between a vector of f32 and kLanes consecutive numbers of each float type of weights and KV caches.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

struct F32 {
  using Bits = uint32_t;
  static Floats read(const void* from) { return load(from); }
  static void write(void* to, Floats x) { store(to, x); }
};

// Only for weights: an f16 cache holds integers (int16_attention.cpp).
struct F16 {
  using Bits = uint16_t;
  static Floats read(const void* from) { return load_f16(from); }
};

inline Ints is_nan(Floats x) { return magnitude_bits(x) > 0x7F800000; }

// Drops the low kBits bits, rounding to nearest even.
template <int kBits>
inline Words round_off(Words x) {
  return (x + ((1U << (kBits - 1)) - 1) + (x >> kBits & 1U)) >> kBits;
}

struct BF16 {
  using Bits = uint16_t;
  static Floats read(const void* from) { return load_bf16(from); }
  static void write(void* to, Floats x) {
    store_shorts(to, is_nan(x) ? 0x7FC0 + Ints{} : Ints(round_off<16>(Words(x)) << 16) >> 16);
  }
};

// FP8 E4M3, which saturates at 448. read() returns the number divided by kUnit, and the caller makes up for that.
struct FP8 {
  using Bits = uint8_t;
  static constexpr float kUnit = 256;

  static Floats read(const void* from) { return load_fp8(from); }
  static void write(void* to, Floats x) {
    const auto magnitude = Floats(magnitude_bits(x));
    const Floats held = magnitude < 448.F ? magnitude : splat(448);
    const Ints normal = Ints(round_off<20>(Words(held))) - ((127 - 7) << 3);
    const Ints code = held < 0x1p-6F ? round_to_ints(held * 0x1p9F) : normal;
    store_bytes(to, is_nan(x) ? 0x7F + Ints{} : code | (Ints(x) >> 31 & -128));
  }
};

}  // namespace samovar::SAMOVAR_ISA
