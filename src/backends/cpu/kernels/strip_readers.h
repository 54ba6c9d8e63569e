// The ways in which a matmul reads one chunk of quantized weights: from the packed blocks, or from a copy that is
// unpacked into the L1 cache. weight_formats.h defines group, quad and sub-block.
#pragma once

#include "backends/cpu/kernels/codebook_formats.h"
#include "backends/cpu/kernels/matmul_inputs.h"
#include "backends/cpu/kernels/weight_formats.h"

namespace samovar::SAMOVAR_ISA {

constexpr size_t kChunkGroups = kChunkColumns / kGroup;
constexpr size_t kGroupQuads = kGroup / 4;

template <class Format>
constexpr size_t kGroupBytes = Format::kBytes* kLanes / Format::kGroups;  // in one strip

// Reads one chunk of consecutive strips from their packed blocks.
template <class Format>
class Packed {
 public:
  explicit Packed(Strips strips) : strips_(strips) {}

  Words codes(size_t group, size_t quad, size_t v = 0) const { return Format::codes(block(group, v), group, quad); }
  Floats scale(size_t sub_block, size_t v = 0) const {
    return Format::scale(block(sub_block / kSubBlocks, v), sub_block);
  }
  Floats block_scale(size_t v = 0) const { return Format::block_scale(block(0, v)); }
  Ints sub_scale(size_t sub_block, size_t v = 0) const {
    return as_sub_scale(Format::sub_scale(block(0, v), sub_block));
  }
  Floats offset(size_t sub_block, size_t v = 0) const {
    return Format::offset(block(sub_block / kSubBlocks, v), sub_block);
  }
  const Packed& group(size_t /*group*/) const { return *this; }

 protected:
  Block<Format::kBytes> block(size_t group, size_t v = 0) const {
    return {strips_[v] + group / Format::kGroups * Format::kBytes * kLanes};
  }

 private:
  static constexpr size_t kSubBlocks = kGroup / Format::kArithmetic.input_format.sub_block_size;

  Strips strips_;
};

// Like Packed, for one strip of a format with a codebook. It stores all of the chunk's indices first, because loading
// an index right after its store would stall.
template <class Format>
class Indexed : public Packed<Format> {
 public:
  explicit Indexed(Strips strips) : Packed<Format>(strips) {
    NOT_UNROLLED for (size_t group = 0; group < kChunkGroups; ++group) {
      UNROLLED for (size_t i = 0; i < kEntries; ++i) store(indices_[group][i], Format::index(this->block(0), group, i));
    }
  }

  struct Group : Packed<Format> {
    Words nibbles[kGroupQuads / 2];

    Words codes(size_t /*group*/, size_t quad, size_t /*v*/ = 0) const {
      return Format::codes_of(byte_bits<4>(nibbles[quad / 2], quad % 2 * 4));
    }
  };

  Group group(size_t group) const {
    const auto entry = [&](size_t i) { return gather(Format::kBook.entries, indices_[group][i]); };
    Group result{*this};
    UNROLLED for (size_t i = 0; i < kGroupQuads / 2; ++i) {
      const Words levels = Format::kEntryQuads == 2 ? entry(i) : entry(2 * i) | entry(2 * i + 1) << 4;
      result.nibbles[i] = levels | Format::signs(this->block(0), group, i);
    }
    return result;
  }

 private:
  static constexpr size_t kEntries = kGroupQuads / Format::kEntryQuads;

  alignas(kLineBytes) uint32_t indices_[kChunkGroups][kEntries][kLanes];
};

template <class Format>
using StripReader = std::conditional_t<HasCodebook<Format>, Indexed<Format>, Packed<Format>>;

// Calls work(group) for a chunk's first `count` groups. Unrolling makes each shift a constant, and lets groups share
// their block's scales. With a codebook the look-ups dominate, so unrolling is not worth the code size.
template <class Format, bool kMayUnroll = true, class Work>
inline void for_each_group(size_t count, Work work) {
  if constexpr (HasCodebook<Format> || kIsCompact || !kMayUnroll) {
    NOT_UNROLLED for (size_t group = 0; group < count; ++group) work(group);
  } else {
    UNROLLED for (size_t group = 0; group < kChunkGroups; ++group) {
      if (Format::kGroups < kChunkGroups && group == count) break;
      work(group);
    }
  }
}

// One chunk of kTileStrips strips, unpacked for the GEMM. If the instruction set has RowPairs, each two quads are
// shuffled into the order that it needs. With kIsWidened a quad takes two words: its even_bytes() and its odd_bytes().
template <bool kIsWidened>
struct Unpacked {
  Words all_codes[kChunkGroups][kIsWidened ? 2 * kGroupQuads : kGroupQuads][kTileStrips];
  Floats scales[2 * kChunkGroups][kTileStrips];
  Ints sub_scales[2 * kChunkGroups][kTileStrips];
  Floats offsets[2 * kChunkGroups][kTileStrips];

  Words codes(size_t group, size_t word, size_t v) const { return all_codes[group][word][v]; }
  Floats scale(size_t sub_block, size_t v) const { return scales[sub_block][v]; }
  Floats block_scale(size_t v) const { return scales[0][v]; }
  Ints sub_scale(size_t sub_block, size_t v) const { return sub_scales[sub_block][v]; }
  Floats offset(size_t sub_block, size_t v) const { return offsets[sub_block][v]; }

  void set_codes(size_t group, size_t quad, size_t v, Words codes) {
    if constexpr (kIsWidened) {
      all_codes[group][2 * quad][v] = Words(even_bytes(codes));
      all_codes[group][2 * quad + 1][v] = Words(odd_bytes(codes));
    } else {
      all_codes[group][quad][v] = codes;
    }
  }
};

template <class Format>
using UnpackedFor = Unpacked<Format::kArithmetic.input_format.has_shorts>;

template <class Format>
[[gnu::flatten, gnu::noinline]] inline void unpack(Strips strips, size_t group_count,
                                                   UnpackedFor<Format>& __restrict out) {
  constexpr size_t kSubBlocks = kGroup / Format::kArithmetic.input_format.sub_block_size;
  NOT_UNROLLED for (size_t v = 0; v < kTileStrips; ++v) {
    const StripReader<Format> strip(strips.from(v));
    if constexpr (Format::kArithmetic.has_sub_scales) out.scales[0][v] = strip.block_scale();
    for_each_group<Format>(group_count, [&](size_t group) {
      const auto packed = strip.group(group);
      UNROLLED for (size_t quad = 0; quad < kGroupQuads; quad += 2) {
        Words first = packed.codes(group, quad);
        Words second = packed.codes(group, quad + 1);
        RowPairs::shuffle_quads(first, second);
        out.set_codes(group, quad, v, first);
        out.set_codes(group, quad + 1, v, second);
      }
      UNROLLED for (size_t i = 0; i < kSubBlocks; ++i) {
        const size_t sub_block = group * kSubBlocks + i;
        if constexpr (Format::kArithmetic.has_sub_scales) {
          out.sub_scales[sub_block][v] = packed.sub_scale(sub_block);
        } else {
          out.scales[sub_block][v] = packed.scale(sub_block);
        }
        if constexpr (Format::kArithmetic.has_offset) out.offsets[sub_block][v] = packed.offset(sub_block);
      }
    });
  }
}

}  // namespace samovar::SAMOVAR_ISA
