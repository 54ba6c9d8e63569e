// Matmul of a panel of quantized weights with int8 activations. weight_formats.h defines group, quad and sub-block.
//
// GEMV (one row, as in decode) unpacks the weights in registers, and is bound by memory bandwidth. GEMM (more rows, as
// in prefill) unpacks each chunk once into the L1 cache, where all rows reuse it. Both use the same microkernel, so
// they give the same bits.
#include "backends/cpu/kernels/codebook_formats.h"
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/matmul_inputs.h"
#include "backends/cpu/kernels/ternary_formats.h"
#include "backends/cpu/kernels/weight_formats.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kChunkGroups = kChunkColumns / kGroup;
constexpr size_t kGroupQuads = kGroup / 4;
constexpr size_t kGemmTileRows = kRegisters == 32 ? 6 : 4;

// Prefetches the GEMM's next chunk of weights, a few cache lines at each step, so that loading overlaps with computing.
struct WeightPrefetcher {
  Strips strips;
  size_t offset;
  size_t lines;  // cache lines of each strip, at each step

  void step() {
    for (size_t line = 0; line < lines; ++line, offset += kLineBytes) {
      UNROLLED for (size_t v = 0; v < kTileStrips; ++v) prefetch(strips[v], offset);
    }
  }
};

template <class Format>
constexpr size_t kGroupBytes = Format::kBytes* kLanes / Format::kGroups;  // in one strip

// Reads one chunk of one strip from its packed blocks. `v` is ignored; it gives this class the interface of Unpacked.
template <class Format>
class Packed {
 public:
  explicit Packed(const std::byte* start) : start_(start) {}

  Words codes(size_t group, size_t quad, size_t /*v*/ = 0) const { return Format::codes(block(group), group, quad); }
  Floats scale(size_t sub_block, size_t /*v*/ = 0) const {
    return Format::scale(block(sub_block / kSubBlocks), sub_block);
  }
  Floats block_scale(size_t /*v*/ = 0) const { return Format::block_scale(block(0)); }
  Ints sub_scale(size_t sub_block, size_t /*v*/ = 0) const {
    return as_sub_scale(Format::sub_scale(block(0), sub_block));
  }
  Floats offset(size_t sub_block, size_t /*v*/ = 0) const {
    return Format::offset(block(sub_block / kSubBlocks), sub_block);
  }
  const Packed& group(size_t /*group*/) const { return *this; }

 protected:
  Block<Format::kBytes> block(size_t group) const {
    return {start_ + group / Format::kGroups * Format::kBytes * kLanes};
  }

 private:
  static constexpr size_t kSubBlocks = kGroup / Format::kArithmetic.input_format.sub_block_size;

  const std::byte* start_;
};

// Like Packed, for formats with a codebook. It stores all of the chunk's indices first, because loading an index right
// after its store would stall.
template <class Format>
class Indexed : public Packed<Format> {
 public:
  explicit Indexed(const std::byte* start) : Packed<Format>(start) {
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

// One chunk of kTileStrips strips, unpacked for the GEMM. If the instruction set has RowPairs, each two quads are
// shuffled into the order that it needs.
struct Unpacked {
  Words all_codes[kChunkGroups][kGroupQuads][kTileStrips];
  Floats scales[2 * kChunkGroups][kTileStrips];
  Ints sub_scales[2 * kChunkGroups][kTileStrips];
  Floats offsets[2 * kChunkGroups][kTileStrips];

  Words codes(size_t group, size_t quad, size_t v) const { return all_codes[group][quad][v]; }
  Floats scale(size_t sub_block, size_t v) const { return scales[sub_block][v]; }
  Floats block_scale(size_t v) const { return scales[0][v]; }
  Ints sub_scale(size_t sub_block, size_t v) const { return sub_scales[sub_block][v]; }
  Floats offset(size_t sub_block, size_t v) const { return offsets[sub_block][v]; }
};

// Calls work(group) for a chunk's first `count` groups. Unrolling makes each shift a constant, and lets groups share
// their block's scales. With a codebook the look-ups dominate, so unrolling is not worth the code size.
template <class Format, class Work>
void for_each_group(size_t count, Work work) {
  if constexpr (HasCodebook<Format> || kIsCompact) {
    NOT_UNROLLED for (size_t group = 0; group < count; ++group) work(group);
  } else {
    UNROLLED for (size_t group = 0; group < kChunkGroups; ++group) {
      if (Format::kGroups < kChunkGroups && group == count) break;
      work(group);
    }
  }
}

template <class Format>
[[gnu::flatten]] void unpack(Strips strips, size_t group_count, Unpacked& __restrict out) {
  constexpr size_t kSubBlocks = kGroup / Format::kArithmetic.input_format.sub_block_size;
  NOT_UNROLLED for (size_t v = 0; v < kTileStrips; ++v) {
    const StripReader<Format> strip(strips[v]);
    if constexpr (Format::kArithmetic.has_sub_scales) out.scales[0][v] = strip.block_scale();
    for_each_group<Format>(group_count, [&](size_t group) {
      const auto packed = strip.group(group);
      UNROLLED for (size_t quad = 0; quad < kGroupQuads; quad += 2) {
        Words first = packed.codes(group, quad);
        Words second = packed.codes(group, quad + 1);
        RowPairs::shuffle_quads(first, second);
        out.all_codes[group][quad][v] = first;
        out.all_codes[group][quad + 1][v] = second;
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

// The microkernel: multiplies kRows rows of activations with kStrips strips over one chunk, and adds to `totals`. Each
// sub-block's dot product is an exact integer, which is then scaled and added in column order. With sub-scales, a whole
// group stays in integers, and finish() applies the block's scale and the offsets.
template <Arithmetic kArithmetic, size_t kRows, size_t kStrips>
class Microkernel {
 public:
  Microkernel(const QuantizedChunk* inputs, float* totals) : inputs_(inputs), totals_(totals) {
    FOR_SUMS sums_[row][v] = kArithmetic.has_sub_scales ? Floats{} : load(total(row, v));
  }

  template <class Weights>
  void add_group(const Weights& weights, size_t group) {
    [[maybe_unused]] Ints scaled_sums[kRows][kStrips]{};
    UNROLLED for (size_t i = 0; i < kSubBlocks; ++i) {
      const size_t sub_block = group * kSubBlocks + i;
      Sums exact[kRows][kStrips];
      sum_sub_block(weights, group, i, exact);
      if constexpr (kArithmetic.has_sub_scales) {
        FOR_SUMS scaled_sums[row][v] += total_of(exact[row][v], weights.sub_scale(sub_block, v));
      } else {
        FOR_SUMS add(row, v, to_floats(total_of(exact[row][v])),
                     weights.scale(sub_block, v) * inputs_[row].scales[group]);
        add_offsets(weights, sub_block);
      }
    }
    if constexpr (kArithmetic.has_sub_scales)
      FOR_SUMS add(row, v, to_floats(scaled_sums[row][v]), splat(inputs_[row].scales[group]));
  }

  template <class Weights>
  void finish(const Weights& weights) {
    if constexpr (kArithmetic.has_sub_scales) {
      FOR_SUMS sums_[row][v] = multiply_add(sums_[row][v], weights.block_scale(v), load(total(row, v)));
      UNROLLED for (size_t sub_block = 0; sub_block < kChunkGroups * kSubBlocks; ++sub_block)
          add_offsets(weights, sub_block);
    }
    FOR_SUMS store(total(row, v), sums_[row][v]);
  }

 private:
  using Sums = std::conditional_t<kArithmetic.input_format.wide_sums, Ints, NarrowSums>;
  static constexpr size_t kSubBlocks = kGroup / kArithmetic.input_format.sub_block_size;
  static constexpr size_t kSubBlockQuads = kArithmetic.input_format.sub_block_size / 4;

  float* total(size_t row, size_t v) const { return totals_ + row * kPanelRows + v * kLanes; }

  static Sums with_products(Sums sum, Words codes, Words inputs) {
    if constexpr (std::is_same_v<Sums, NarrowSums> || kArithmetic.whole_bytes) {
      return add_products(sum, codes, inputs);
    } else {
      return sum + total_of(add_products(NarrowSums{}, codes, inputs));
    }
  }

  void add(size_t row, size_t v, Floats value, Floats scale) {
    sums_[row][v] = multiply_add(value, scale, sums_[row][v]);
  }

  template <class Weights>
  void add_offsets(const Weights& weights, size_t sub_block) {
    if constexpr (kArithmetic.has_offset)
      FOR_SUMS add(row, v, weights.offset(sub_block, v), splat(inputs_[row].sums[sub_block]));
  }

  template <class Weights>
  void sum_sub_block(const Weights& weights, size_t group, size_t in_group, Sums (&exact)[kRows][kStrips]) {
    const size_t sub_block = group * kSubBlocks + in_group;
    const size_t first_quad = in_group * kSubBlockQuads;
    FOR_SUMS exact[row][v] =
        kArithmetic.input_format.zero_point != 0 ? broadcast<Sums>(inputs_[row].zero_corrections + sub_block) : Sums{};
    if constexpr (RowPairs::kExist && std::is_same_v<Weights, Unpacked>) {
      add_products_in_pairs<RowPairs>(exact, weights, group, first_quad);
    } else {
      UNROLLED for (size_t i = 0; i < kSubBlockQuads; ++i) {
        const size_t quad = first_quad + i;
        Words codes[kStrips];
        UNROLLED for (size_t v = 0; v < kStrips; ++v) codes[v] = weights.codes(group, quad, v), pin_register(codes[v]);
        FOR_SUMS {
          exact[row][v] = with_products(exact[row][v], codes[v], broadcast<Words>(input_codes(row, group, quad)));
          pin_register(exact[row][v]);
        }
      }
    }
  }

  // Two rows at once, for i8mm. With an odd number of rows, the last is paired with itself.
  template <class Pairs>
  void add_products_in_pairs(Sums (&exact)[kRows][kStrips], const Unpacked& weights, size_t group, size_t first_quad) {
    UNROLLED for (size_t row = 0; row < kRows; row += 2) UNROLLED for (size_t v = 0; v < kStrips; ++v) {
      const size_t other = min_of(row + 1, kRows - 1);
      Pairs pair(exact[row][v], exact[other][v]);
      UNROLLED for (size_t i = 0; i < kSubBlockQuads; i += 2) {
        const size_t quad = first_quad + i;
        pair.add_products(weights.codes(group, quad, v), weights.codes(group, quad + 1, v),
                          input_codes(row, group, quad), input_codes(other, group, quad));
      }
      pair.split(exact[row][v], exact[other][v]);
    }
  }

  const int8_t* input_codes(size_t row, size_t group, size_t quad) const {
    return inputs_[row].codes + group * kGroup + 4 * quad;
  }

  const QuantizedChunk* inputs_;
  float* totals_;
  Floats sums_[kRows][kStrips];
};

// GEMV over one chunk. It computes one strip after another, so that a block's scales stay in registers, but prefetches
// all strips at an even pace throughout.
template <class Format>
[[gnu::flatten, gnu::noinline]] void gemv(Strips strips, size_t group_count, const QuantizedChunk* input,
                                          float* totals) {
  constexpr size_t kHalfChunk = kGroupBytes<Format> * kChunkGroups / 2;
  constexpr size_t kPace = kGroupBytes<Format> / kPanelStrips;  // bytes of each strip, at each group
  constexpr size_t kMaxLines = cache_lines_in(kPace);
  NOT_UNROLLED for (size_t v = 0; v < kPanelStrips; ++v) {
    const size_t ahead = kHalfChunk + v * group_count * kPace;
    const StripReader<Format> strip(strips[v]);
    Microkernel<Format::kArithmetic, 1, 1> tile(input, totals + v * kLanes);
    for_each_group<Format>(group_count, [&](size_t group) {
      UNROLLED for (size_t i = 0; i < kMaxLines; ++i) {
        const size_t line = cache_lines_in(group * kPace) + i;
        if (line >= cache_lines_in((group + 1) * kPace)) break;
        UNROLLED for (size_t other = 0; other < kPanelStrips; ++other) {
          prefetch(strips[other], ahead + kPrefetchDistance + line * kLineBytes);
          prefetch<CacheLevel::first>(strips[other], ahead + kNearDistance + line * kLineBytes);
        }
      }
      tile.add_group(strip.group(group), group);
    });
    tile.finish(strip);
  }
}

// GEMM over one unpacked chunk, kGemmTileRows rows at a time.
template <Arithmetic kArithmetic>
[[gnu::flatten, gnu::noinline]] void gemm(const Unpacked& weights, size_t group_count, const QuantizedChunk* inputs,
                                          size_t count, float* totals, WeightPrefetcher ahead) {
  for_each_tile<kGemmTileRows>(count, [&](auto rows, size_t first) {
    Microkernel<kArithmetic, rows, kTileStrips> tile(inputs + first, totals + first * kPanelRows);
    for (size_t group = 0; group < group_count; ++group) {
      ahead.step();
      tile.add_group(weights, group);
    }
    tile.finish(weights);
  });
}

void scale_totals(const float* scales, size_t count, float* totals) {
  for (size_t i = 0; i < count * kPanelRows; i += kLanes) {
    store(totals + i, load(totals + i) * load(scales + i % kPanelRows));
  }
}

template <class Format>
void quantized_matmul(Panel panel, const MatmulInput& input, size_t first_row, size_t count, float* totals) {
  const size_t lines_ahead = cache_lines_in(kGroupBytes<Format> / ((count + kGemmTileRows - 1) / kGemmTileRows) + 1);
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    const Strips chunk{panel.first_strip + column / kGroup * kGroupBytes<Format>, panel.strip_stride};
    const size_t group_count = min_of(kChunkColumns, input.columns - column) / kGroup;
    const QuantizedChunk* inputs = chunk_at<QuantizedChunk>(input, column, first_row);
    if (count == 1) {
      gemv<Format>(chunk, group_count, inputs, totals);
      continue;
    }
    for (size_t v = 0; v < kPanelStrips; v += kTileStrips) {
      Unpacked unpacked;
      unpack<Format>(chunk.from(v), group_count, unpacked);
      gemm<Format::kArithmetic>(unpacked, group_count, inputs, count, totals + v * kLanes,
                                {chunk.from(v), kChunkGroups * kGroupBytes<Format>, lines_ahead});
    }
  }
  if (panel.scales != nullptr) scale_totals(panel.scales, count, totals);
}

template <class Format>
constexpr MatmulKernels kQuantizedKernels{
    Format::kArithmetic.whole_bytes ? OperandType::whole_bytes : OperandType::small_codes,
    Format::kArithmetic.input_format, quantize_activations<Format::kArithmetic.input_format>, quantized_matmul<Format>};

}  // namespace

MatmulKernels quantized_matmul_kernels(BlockType type) {
  // clang-format off
  switch (type) {
    case BlockType::q4_0:    return kQuantizedKernels<Q4Q5Blocks<4, false>>;
    case BlockType::q4_1:    return kQuantizedKernels<Q4Q5Blocks<4, true>>;
    case BlockType::q5_0:    return kQuantizedKernels<Q4Q5Blocks<5, false>>;
    case BlockType::q5_1:    return kQuantizedKernels<Q4Q5Blocks<5, true>>;
    case BlockType::q8_0:    return kQuantizedKernels<Q8Blocks>;
    case BlockType::q2_k:    return kQuantizedKernels<Q2KBlocks>;
    case BlockType::q3_k:    return kQuantizedKernels<Q3KBlocks>;
    case BlockType::q4_k:    return kQuantizedKernels<Q4KQ5KBlocks<4>>;
    case BlockType::q5_k:    return kQuantizedKernels<Q4KQ5KBlocks<5>>;
    case BlockType::q6_k:    return kQuantizedKernels<Q6KBlocks>;
    case BlockType::q1_0:    return kQuantizedKernels<Q1Q2Blocks<1>>;
    case BlockType::q2_0:    return kQuantizedKernels<Q1Q2Blocks<2>>;
    case BlockType::tq1_0:   return kQuantizedKernels<Tq1Blocks>;
    case BlockType::tq2_0:   return kQuantizedKernels<Tq2Blocks>;
    case BlockType::iq1_s:   return kQuantizedKernels<Iq1SBlocks>;
    case BlockType::iq1_m:   return kQuantizedKernels<Iq1MBlocks>;
    case BlockType::iq2_xxs: return kQuantizedKernels<Iq2XxsBlocks>;
    case BlockType::iq2_xs:  return kQuantizedKernels<Iq2XsBlocks>;
    case BlockType::iq2_s:   return kQuantizedKernels<Iq2SBlocks>;
    case BlockType::iq3_xxs: return kQuantizedKernels<Iq3XxsBlocks>;
    case BlockType::iq3_s:   return kQuantizedKernels<Iq3SBlocks>;
    case BlockType::iq4_nl:  return kQuantizedKernels<Iq4NlBlocks>;
    case BlockType::iq4_xs:  return kQuantizedKernels<Iq4XsBlocks>;
    case BlockType::mxfp4:   return kQuantizedKernels<MxFp4Blocks>;
    case BlockType::nvfp4:   return kQuantizedKernels<NvFp4Blocks>;
    default: abort_on_bug("every block type has kernels");
  }
  // clang-format on
}

}  // namespace samovar::SAMOVAR_ISA
