// The page layout of quantized KV caches, and their quantizer. A head page is a grid of squares. A square holds signed
// codes for 32 slots by 32 dimensions, and an f16 scale for each slot.
//
// Attention sums over a square's rows, and each vector lane owns a column. For keys, a row is a dimension and a column
// is a slot; for values it is the reverse. Rows are stored in pairs, one in each half of a 32-bit word, because one
// instruction (such as pmaddwd) multiplies and adds both.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

constexpr size_t kPairs = kGroup / 2;

// kBits bits of every code of a square. Row pair p is bit field p / kBits in each half of words[p % kBits][column].
template <size_t kBits>
struct BitPlane {
  static constexpr uint32_t kMask = (1U << kBits) - 1;

  uint32_t words[kBits][kGroup];

  // A row pair's fields, moved to the top of each 16-bit half, from where a right shift extends their sign.
  Shorts raised(size_t pair, size_t column) const {
    return Shorts(load<UnsignedShorts>(&words[pair % kBits][column]) << (16 - kBits - pair / kBits * kBits));
  }

  void write_row(size_t row, size_t column, Ints codes) {
    const size_t shift = row % 2 * 16 + row / 2 / kBits * kBits;
    uint32_t* at = &words[row / 2 % kBits][column];
    store(at, (load<Words>(at) & ~(kMask << shift)) | (Words(codes) & kMask) << shift);
  }

  // Writes one column. `pairs` holds 16-bit codes, of which this plane takes the bits from kFirstBit on.
  template <size_t kFirstBit = 0>
  void write_column(size_t column, const uint32_t (&pairs)[kPairs]) {
    UNROLLED for (size_t word = 0; word < kBits; ++word) {
      uint32_t fields = 0;
      UNROLLED for (size_t shift = 0; shift < 16; shift += kBits) {
        fields |= (pairs[word + shift] >> kFirstBit & kMask * 0x10001U) << shift;
      }
      words[word][column] = fields;
    }
  }
};

template <size_t kBits>
struct Codes : BitPlane<kBits> {
  Shorts read(size_t pair, size_t column) const { return this->raised(pair, column) >> (16 - kBits); }
};

template <>
struct Codes<5> {
  BitPlane<4> high;
  BitPlane<1> low;

  Shorts read(size_t pair, size_t column) const {
    return (high.raised(pair, column) >> 11 & -2) | Shorts(UnsignedShorts(low.raised(pair, column)) >> 15);
  }
  void write_row(size_t row, size_t column, Ints codes) {
    high.write_row(row, column, codes >> 1);
    low.write_row(row, column, codes);
  }
  void write_column(size_t column, const uint32_t (&pairs)[kPairs]) {
    high.write_column<1>(column, pairs);
    low.write_column(column, pairs);
  }
};

template <size_t kBits>
struct Square {
  Codes<kBits> codes;
  uint16_t scales[kGroup];
};

// The squares of a head page are [half of the page][group of dimensions].
template <size_t kBits, class Byte>
inline auto* square_at(Byte* head_page, size_t head_size, size_t slot, size_t dimension) {
  using Result = std::conditional_t<std::is_const_v<Byte>, const Square<kBits>, Square<kBits>>;
  return reinterpret_cast<Result*>(head_page) + (slot / kGroup * padded_head(head_size) + dimension) / kGroup;
}

struct QuantizedGroup {
  Ints codes[kGroup / kLanes];
  uint16_t scale;
};

// Quantizes kGroup values. The value of largest magnitude gets the most negative code, so that the whole asymmetric
// range is used, and the scale takes whichever sign that needs. The scale is then fitted to the codes by least squares.
template <size_t kBits>
inline QuantizedGroup quantize_group(const float* values) {
  constexpr int kHighest = (1 << (kBits - 1)) - 1;
  Floats high = load(values);
  Floats low = -high;
  UNROLLED for (size_t i = kLanes; i < kGroup; i += kLanes) {
    high = max_of(high, load(values + i));
    low = max_of(low, -load(values + i));
  }
  high = largest_lane(high);
  low = largest_lane(low);
  const Floats factor = high > low ? -inverse_scale(high, kHighest + 1) : inverse_scale(low, kHighest + 1);

  QuantizedGroup group;
  Floats codes_dot_values{};
  Floats codes_dot_codes{};
  UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) {
    const Ints nearest = round_to_ints(load(values + i) * factor);
    const Ints codes = nearest > kHighest ? kHighest + Ints{} : nearest;
    codes_dot_values = multiply_add(to_floats(codes), load(values + i), codes_dot_values);
    codes_dot_codes = multiply_add(to_floats(codes), to_floats(codes), codes_dot_codes);
    group.codes[i / kLanes] = codes;
  }
  uint16_t scales[kLanes];
  store_f16(scales, sum_of_lanes(codes_dot_values) / max_of(sum_of_lanes(codes_dot_codes), splat(1)));
  group.scale = scales[0];
  return group;
}

}  // namespace samovar::SAMOVAR_ISA
