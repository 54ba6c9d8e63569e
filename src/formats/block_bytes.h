// Helpers that read and write the unaligned fields of a quantized block.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>

#include "base/half.h"

namespace samovar::block_bytes {

static_assert(std::endian::native == std::endian::little, "model files are read in place, as little-endian");

template <class T>
T read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void write(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

inline float read_f16(const std::byte* at) { return from_f16(read<uint16_t>(at)); }

inline int bits(std::byte byte, int first, int count) {
  return std::to_integer<int>(byte) >> first & ((1 << count) - 1);
}

// Quant `i` of 32 in 16 bytes: quants 0 to 15 are the low nibbles, and 16 to 31 the high nibbles.
inline int nibble(const std::byte* nibbles, int i) { return bits(nibbles[i % 16], i / 16 * 4, 4); }

}  // namespace samovar::block_bytes
