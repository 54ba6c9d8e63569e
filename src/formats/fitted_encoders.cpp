// The encoders that search for their scales. block_codecs.cpp and codebook_codecs.cpp describe the layouts.
#include <bit>
#include <span>

#include "formats/block_bytes.h"
#include "formats/block_codecs.h"
#include "formats/block_type.h"
#include "formats/scale_search.h"

namespace samovar {

using namespace block_bytes;
using namespace scale_search;

namespace {

// Clears the block. If a weight is no number it sets every bit instead, which makes the scale a NaN, and returns false.
bool begin_block(BlockType type, const float* weights, std::byte* block) {
  const BlockFormat& format = format_of(type);
  const bool finite = std::all_of(weights, weights + format.weights, [](float x) { return std::isfinite(x); });
  std::fill_n(block, format.bytes, finite ? std::byte{0} : std::byte{0xFF});
  return finite;
}

void put_bits(std::byte& byte, int first, int count, int value) {
  byte |= static_cast<std::byte>((value & ((1 << count) - 1)) << first);
}

void put_nibbles(std::byte* nibbles, const std::array<uint8_t, 32>& codes) {
  for (int i = 0; i < 32; ++i) put_bits(nibbles[i % 16], i / 16 * 4, 4, codes[i]);
}

void put_five_bits(std::byte* place, const std::array<uint8_t, 32>& codes) {
  for (int i = 0; i < 32; ++i) put_bits(place[i / 8], i % 8, 1, codes[i] >> 4);
  put_nibbles(place + 4, codes);
}

// Returns what has been stored.
float put_f16(std::byte* place, float value) {
  write(place, to_f16(value));
  return read_f16(place);
}

// The four whole numbers around value / factor.
Lanes multiples_near(float value, float factor, float lowest, float highest) {
  return clamped(kLaneNumbers + (factor != 0 ? std::floor(value / factor) - 1 : 0), lowest, highest);
}

// A group of a block of 256, whose scale and offset are whole multiples of the block's factors.
template <int Size>
struct CodedGroup {
  int scale = 0;
  int minimum = 0;
  std::array<uint8_t, Size> codes{};
};

// Scales go from -`range` to `range` - 1, and the largest takes the end that has no twin. Rounding a scale moves the
// weights' levels, so the multiples around it are tried.
template <class Grid, int Size>
auto code_with_signed_scales(const float* weights, std::byte* factor_place, float range) {
  constexpr int kCount = 256 / Size;
  std::array<Group<Grid, Size>, kCount> groups;
  std::array<float, kCount> scales{};
  for (int i = 0; i < kCount; ++i) {
    groups[i] = Group<Grid, Size>(weights + i * Size);
    scales[i] = groups[i].fit_scale().scale;
  }
  const float factor =
      put_f16(factor_place, std::ranges::max(scales, {}, [](float scale) { return std::abs(scale); }) / -range);

  std::array<CodedGroup<Size>, kCount> coded;
  for (int i = 0; i < kCount; ++i) {
    const Lanes multiples = multiples_near(scales[i], factor, -range, range - 1);
    Fit best;
    best.keep_best(multiples, Lanes{}, groups[i].errors(multiples * factor, Lanes{}));
    coded[i] = {.scale = static_cast<int>(best.scale), .codes = groups[i].codes(best.scale * factor)};
  }
  return coded;
}

// Writes the first 16 bytes of a Q4_K or Q5_K block, and returns its groups. Their minimums are subtracted.
template <int HighestCode>
auto code_with_minimums(const float* weights, std::byte* block) {
  using Grid = EvenGrid<0, HighestCode>;
  std::array<Group<Grid, 32>, 8> groups;
  std::array<Fit, 8> fits;
  for (int i = 0; i < 8; ++i) {
    groups[i] = Group<Grid, 32>(weights + i * 32);
    fits[i] = groups[i].fit_scale_and_offset(0);
  }
  const float scale_factor = put_f16(block, std::ranges::max(fits, {}, &Fit::scale).scale / 63);
  const float offset_factor = -put_f16(block + 2, -std::ranges::min(fits, {}, &Fit::offset).offset / 63);

  std::array<CodedGroup<32>, 8> coded;
  for (int i = 0; i < 8; ++i) {
    const Lanes scales = multiples_near(fits[i].scale, scale_factor, 0, 63);
    Fit best;
    for (int lane = 0; lane < kLanes; ++lane) {
      // The middle of the grid stays where it was fitted.
      const float scale = scales[lane] * scale_factor;
      const float offset = fits[i].offset + (fits[i].scale - scale) * Grid::kHighest / 2;
      const Lanes minimums = multiples_near(offset, offset_factor, 0, 63);
      best.keep_best(in_all_lanes(scales[lane]), minimums,
                     groups[i].errors(in_all_lanes(scale), minimums * offset_factor));
    }
    coded[i] = {static_cast<int>(best.scale), static_cast<int>(best.offset),
                groups[i].codes(best.scale * scale_factor, best.offset * offset_factor)};
    for (const int side : {0, 1}) {
      const int value = side == 0 ? coded[i].scale : coded[i].minimum;
      std::byte& shared = block[4 + 4 * side + i % 4];
      if (i < 4) {
        put_bits(shared, 0, 6, value);
      } else {
        put_bits(shared, 6, 2, value >> 4);
        put_bits(block[8 + i], 4 * side, 4, value);
      }
    }
  }
  return coded;
}

void put_group_nibbles(std::byte* nibbles, std::span<const CodedGroup<32>, 8> groups) {
  for (int i = 0; i < 256; ++i)
    put_bits(nibbles[i / 64 * 32 + i % 32], i / 32 % 2 * 4, 4, groups[i / 32].codes[i % 32]);
}

}  // namespace

void encode_q5_0(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q5_0, weights, block)) return;
  const Group<EvenGrid<-16, 15>, 32> group(weights);
  put_five_bits(block + 2, group.codes(put_f16(block, group.fit_scale().scale)));
}

void encode_q5_1(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q5_1, weights, block)) return;
  const Group<EvenGrid<0, 31>, 32> group(weights);
  const Fit fit = group.fit_scale_and_offset(INFINITY);
  put_five_bits(block + 4, group.codes(put_f16(block, fit.scale), put_f16(block + 2, fit.offset)));
}

void encode_q4_k(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q4_k, weights, block)) return;
  put_group_nibbles(block + 16, code_with_minimums<15>(weights, block));
}

void encode_q5_k(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q5_k, weights, block)) return;
  const auto groups = code_with_minimums<31>(weights, block);
  for (int i = 0; i < 256; ++i) put_bits(block[16 + i % 32], i / 32, 1, groups[i / 32].codes[i % 32] >> 4);
  put_group_nibbles(block + 48, groups);
}

void encode_q6_k(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q6_k, weights, block)) return;
  const auto groups = code_with_signed_scales<EvenGrid<-32, 31>, 16>(weights, block + 208, 128);
  for (int i = 0; i < 256; ++i) {
    const int code = groups[i / 16].codes[i % 16];
    put_bits(block[i / 128 * 64 + i % 64], i % 128 / 64 * 4, 4, code);
    put_bits(block[128 + i / 128 * 32 + i % 32], i % 128 / 32 * 2, 2, code >> 4);
  }
  for (int i = 0; i < 16; ++i) write(block + 192 + i, static_cast<int8_t>(groups[i].scale));
}

void encode_iq4_nl(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::iq4_nl, weights, block)) return;
  const Group<Iq4Grid, 32> group(weights);
  put_nibbles(block + 2, group.codes(put_f16(block, group.fit_scale().scale)));
}

void encode_iq4_xs(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::iq4_xs, weights, block)) return;
  const auto groups = code_with_signed_scales<Iq4Grid, 32>(weights, block, 32);
  for (int i = 0; i < 8; ++i) {
    put_bits(block[4 + i / 2], i % 2 * 4, 4, groups[i].scale + 32);
    put_bits(block[2 + i / 4], i % 4 * 2, 2, (groups[i].scale + 32) >> 4);
    put_nibbles(block + 8 + 16 * i, groups[i].codes);
  }
}

}  // namespace samovar
