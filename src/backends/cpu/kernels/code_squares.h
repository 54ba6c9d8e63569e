// How integer caches are stored. A sheet is a grid of squares, each with 32 slots by 32 dimensions of signed codes and
// an f16 scale for each slot.
//
// A product runs down a square's lines, and a lane owns a column. For keys a line is a dimension and a column a slot;
// for values it is the other way round. Lines go in pairs, one in each half of a 32-bit word, because one instruction
// multiplies and adds both.
#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

constexpr size_t kPairs = kGroup / 2;

// kBits bits of every code. Pair p is field p / kBits of word p % kBits.
template <size_t kBits>
struct Plane {
  static constexpr uint32_t kMask = (1U << kBits) - 1;

  uint32_t words[kBits][kGroup];

  // With the field in the top bits of each half, where a shift can extend its sign.
  Shorts raised(size_t pair, size_t column) const {
    return Shorts(load<UnsignedShorts>(&words[pair % kBits][column]) << (16 - kBits - pair / kBits * kBits));
  }

  void write_line(size_t line, size_t column, Ints codes) {
    const size_t shift = line % 2 * 16 + line / 2 / kBits * kBits;
    uint32_t* at = &words[line / 2 % kBits][column];
    store(at, (load<Words>(at) & ~(kMask << shift)) | (Words(codes) & kMask) << shift);
  }

  // Takes the bits of each pair's codes from kFirstBit on.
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
struct Codes : Plane<kBits> {
  Shorts read(size_t pair, size_t column) const { return this->raised(pair, column) >> (16 - kBits); }
};

template <>
struct Codes<5> {
  Plane<4> high;
  Plane<1> low;

  Shorts read(size_t pair, size_t column) const {
    return (high.raised(pair, column) >> 11 & -2) | Shorts(UnsignedShorts(low.raised(pair, column)) >> 15);
  }
  void write_line(size_t line, size_t column, Ints codes) {
    high.write_line(line, column, codes >> 1);
    low.write_line(line, column, codes);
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

// The squares of a sheet are [half of the page][group of dimensions].
template <size_t kBits, class Byte>
inline auto* square_at(Byte* sheet, size_t head_size, size_t slot, size_t dimension) {
  using Result = std::conditional_t<std::is_const_v<Byte>, const Square<kBits>, Square<kBits>>;
  return reinterpret_cast<Result*>(sheet) + (slot / kGroup * padded_head(head_size) + dimension) / kGroup;
}

struct RoundedGroup {
  Ints codes[kGroup / kLanes];
  uint16_t scale;
};

// The number of largest magnitude gets the most negative code, which has no positive twin; the scale carries its sign.
// That scale is then fitted to the codes by least squares.
template <size_t kBits>
inline RoundedGroup round_group(const float* values) {
  constexpr int kHighest = (1 << (kBits - 1)) - 1;
  Floats high = load(values);
  Floats low = -high;
  UNROLLED for (size_t i = kLanes; i < kGroup; i += kLanes) {
    high = larger(high, load(values + i));
    low = larger(low, -load(values + i));
  }
  high = largest_lane(high);
  low = largest_lane(low);
  const Floats factor = high > low ? -code_factor(high, kHighest + 1) : code_factor(low, kHighest + 1);

  RoundedGroup group;
  Floats along{};
  Floats length{};
  UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) {
    const Ints nearest = round_to_ints(load(values + i) * factor);
    const Ints codes = nearest > kHighest ? kHighest + Ints{} : nearest;
    along = multiply_add(to_floats(codes), load(values + i), along);
    length = multiply_add(to_floats(codes), to_floats(codes), length);
    group.codes[i / kLanes] = codes;
  }
  uint16_t scales[kLanes];
  store_f16(scales, sum_of_lanes(along) / larger(sum_of_lanes(length), splat(1)));
  group.scale = scales[0];
  return group;
}

}  // namespace samovar::SAMOVAR_ISA
