// The quantizers that search for the best scales: Q5_0, Q5_1, Q4_K, Q5_K, Q6_K, IQ4_NL and IQ4_XS. block_codecs.cpp and
// codebook_codecs.cpp describe the layouts.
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

// Zeroes the block. If a weight is a NaN or infinite, sets every bit instead, which makes the scale a NaN, and returns
// false.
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

void put_five_bits(std::byte* at, const std::array<uint8_t, 32>& codes) {
  for (int i = 0; i < 32; ++i) put_bits(at[i / 8], i % 8, 1, codes[i] >> 4);
  put_nibbles(at + 4, codes);
}

// Returns the value as stored, after rounding to F16.
float put_f16(std::byte* at, float value) {
  write(at, to_f16(value));
  return read_f16(at);
}

// The four integers around value / step, clamped to [lowest, highest].
Lanes multiples_near(float value, float step, float lowest, float highest) {
  return clamped(kLaneNumbers + (step != 0 ? std::floor(value / step) - 1 : 0), lowest, highest);
}

// One sub-block of a super-block. Its scale and min are integer multiples of the super-block's d and dmin.
template <int Size>
struct QuantizedSubBlock {
  int scale = 0;
  int min = 0;
  std::array<uint8_t, Size> codes{};
};

// For Q6_K and IQ4_XS: writes d, and returns the sub-blocks. Their scales run from -range to range - 1, and the one
// with the largest magnitude is mapped to -range. Rounding a scale moves the levels that the weights are rounded to, so
// the four nearest integers are tried.
template <class Grid, int Size>
auto quantize_with_signed_scales(const float* weights, std::byte* d_field, float range) {
  constexpr int kCount = 256 / Size;
  std::array<Group<Grid, Size>, kCount> groups;
  std::array<float, kCount> scales{};
  for (int i = 0; i < kCount; ++i) {
    groups[i] = Group<Grid, Size>(weights + i * Size);
    scales[i] = groups[i].fit_scale().scale;
  }
  const float d = put_f16(d_field, std::ranges::max(scales, {}, [](float scale) { return std::abs(scale); }) / -range);

  std::array<QuantizedSubBlock<Size>, kCount> sub_blocks;
  for (int i = 0; i < kCount; ++i) {
    const Lanes multiples = multiples_near(scales[i], d, -range, range - 1);
    Fit best;
    best.keep_best(multiples, Lanes{}, groups[i].errors(multiples * d, Lanes{}));
    sub_blocks[i] = {.scale = static_cast<int>(best.scale), .codes = groups[i].codes(best.scale * d)};
  }
  return sub_blocks;
}

// Writes the first 16 bytes of a Q4_K or Q5_K super-block (d, dmin, scales and mins), and returns its sub-blocks. The
// mins are subtracted when dequantizing, so they are the negated offsets.
template <int HighestCode>
auto quantize_with_mins(const float* weights, std::byte* block) {
  using Grid = UniformGrid<0, HighestCode>;
  std::array<Group<Grid, 32>, 8> groups;
  std::array<Fit, 8> fits;
  for (int i = 0; i < 8; ++i) {
    groups[i] = Group<Grid, 32>(weights + i * 32);
    fits[i] = groups[i].fit_scale_and_offset(0);
  }
  const float d = put_f16(block, std::ranges::max(fits, {}, &Fit::scale).scale / 63);
  const float minus_dmin = -put_f16(block + 2, -std::ranges::min(fits, {}, &Fit::offset).offset / 63);

  std::array<QuantizedSubBlock<32>, 8> sub_blocks;
  for (int i = 0; i < 8; ++i) {
    const Lanes scales = multiples_near(fits[i].scale, d, 0, 63);
    Fit best;
    for (int lane = 0; lane < kLanes; ++lane) {
      // Adjust the offset for the rounded scale, so that the middle level stays where it was fitted.
      const float scale = scales[lane] * d;
      const float offset = fits[i].offset + (fits[i].scale - scale) * Grid::kHighest / 2;
      const Lanes mins = multiples_near(offset, minus_dmin, 0, 63);
      best.keep_best(broadcast(scales[lane]), mins, groups[i].errors(broadcast(scale), mins * minus_dmin));
    }
    sub_blocks[i] = {static_cast<int>(best.scale), static_cast<int>(best.offset),
                     groups[i].codes(best.scale * d, best.offset * minus_dmin)};
    for (const int field : {0, 1}) {
      const int value = field == 0 ? sub_blocks[i].scale : sub_blocks[i].min;
      std::byte& shared = block[4 + 4 * field + i % 4];
      if (i < 4) {
        put_bits(shared, 0, 6, value);
      } else {
        put_bits(shared, 6, 2, value >> 4);
        put_bits(block[8 + i], 4 * field, 4, value);
      }
    }
  }
  return sub_blocks;
}

void put_sub_block_nibbles(std::byte* nibbles, std::span<const QuantizedSubBlock<32>, 8> sub_blocks) {
  for (int i = 0; i < 256; ++i)
    put_bits(nibbles[i / 64 * 32 + i % 32], i / 32 % 2 * 4, 4, sub_blocks[i / 32].codes[i % 32]);
}

}  // namespace

void quantize_q5_0(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q5_0, weights, block)) return;
  const Group<UniformGrid<-16, 15>, 32> group(weights);
  put_five_bits(block + 2, group.codes(put_f16(block, group.fit_scale().scale)));
}

void quantize_q5_1(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q5_1, weights, block)) return;
  const Group<UniformGrid<0, 31>, 32> group(weights);
  const Fit fit = group.fit_scale_and_offset(INFINITY);
  put_five_bits(block + 4, group.codes(put_f16(block, fit.scale), put_f16(block + 2, fit.offset)));
}

void quantize_q4_k(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q4_k, weights, block)) return;
  put_sub_block_nibbles(block + 16, quantize_with_mins<15>(weights, block));
}

void quantize_q5_k(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q5_k, weights, block)) return;
  const auto sub_blocks = quantize_with_mins<31>(weights, block);
  for (int i = 0; i < 256; ++i) put_bits(block[16 + i % 32], i / 32, 1, sub_blocks[i / 32].codes[i % 32] >> 4);
  put_sub_block_nibbles(block + 48, sub_blocks);
}

void quantize_q6_k(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::q6_k, weights, block)) return;
  const auto sub_blocks = quantize_with_signed_scales<UniformGrid<-32, 31>, 16>(weights, block + 208, 128);
  for (int i = 0; i < 256; ++i) {
    const int code = sub_blocks[i / 16].codes[i % 16];
    put_bits(block[i / 128 * 64 + i % 64], i % 128 / 64 * 4, 4, code);
    put_bits(block[128 + i / 128 * 32 + i % 32], i % 128 / 32 * 2, 2, code >> 4);
  }
  for (int i = 0; i < 16; ++i) write(block + 192 + i, static_cast<int8_t>(sub_blocks[i].scale));
}

void quantize_iq4_nl(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::iq4_nl, weights, block)) return;
  const Group<Iq4Grid, 32> group(weights);
  put_nibbles(block + 2, group.codes(put_f16(block, group.fit_scale().scale)));
}

void quantize_iq4_xs(const float* weights, std::byte* block) {
  if (!begin_block(BlockType::iq4_xs, weights, block)) return;
  const auto sub_blocks = quantize_with_signed_scales<Iq4Grid, 32>(weights, block, 32);
  for (int i = 0; i < 8; ++i) {
    put_bits(block[4 + i / 2], i % 2 * 4, 4, sub_blocks[i].scale + 32);
    put_bits(block[2 + i / 4], i % 4 * 2, 2, (sub_blocks[i].scale + 32) >> 4);
    put_nibbles(block + 8 + 16 * i, sub_blocks[i].codes);
  }
}

}  // namespace samovar
