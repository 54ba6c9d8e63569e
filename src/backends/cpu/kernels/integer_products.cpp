// A panel of integer weights times rows of inputs. One tile of sums serves both cases: a single row reads the panel as
// it is packed, at the speed of memory; more rows share each chunk once it is unpacked into the first-level cache.
#include "backends/cpu/kernels/codebook_formats.h"
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/product_inputs.h"
#include "backends/cpu/kernels/ternary_formats.h"
#include "backends/cpu/kernels/weight_formats.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kChunkGroups = kChunk / kGroup;
constexpr size_t kGroupQuads = kGroup / 4;
constexpr size_t kCodeTileRows = kRegisters == 32 ? 6 : 4;

// Fetches weights ahead of their use, a few lines at each step, so that memory works while the core does.
struct Lookahead {
  Strips strips;
  size_t offset;
  size_t lines;  // of each strip, at each step

  void step() {
    for (size_t line = 0; line < lines; ++line, offset += kLine) {
      UNROLLED for (size_t v = 0; v < kTileStrips; ++v) prefetch(strips[v], offset);
    }
  }
};

template <class Format>
constexpr size_t kGroupBytes = Format::kBytes* kLanes / Format::kGroups;  // of a strip

// A strip's share of a chunk, as it lies in memory.
template <class Format>
class Packed {
 public:
  explicit Packed(const std::byte* start) : start_(start) {}

  Words codes(size_t group, size_t quad, size_t /*v*/ = 0) const { return Format::codes(block(group), group, quad); }
  Floats scale(size_t run, size_t /*v*/ = 0) const { return Format::scale(block(run / kRuns), run); }
  Floats factor(size_t /*v*/ = 0) const { return Format::factor(block(0)); }
  Ints step(size_t run, size_t /*v*/ = 0) const { return as_step(Format::step(block(0), run)); }
  Floats offset(size_t run, size_t /*v*/ = 0) const { return Format::offset(block(run / kRuns), run); }
  const Packed& group(size_t /*group*/) const { return *this; }

 protected:
  Block<Format::kBytes> block(size_t group) const {
    return {start_ + group / Format::kGroups * Format::kBytes * kLanes};
  }

 private:
  static constexpr size_t kRuns = kGroup / Format::kArithmetic.form.run;

  const std::byte* start_;
};

// The same with a codebook. All indices are written down first: reading one back at once would wait for its store.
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

  alignas(kLine) uint32_t indices_[kChunkGroups][kEntries][kLanes];
};

template <class Format>
using StripReader = std::conditional_t<HasCodebook<Format>, Indexed<Format>, Packed<Format>>;

// Where the set has an instruction for two rows at once, each two quads are shuffled for it.
struct Unpacked {
  Words all_codes[kChunkGroups][kGroupQuads][kTileStrips];
  Floats scales[2 * kChunkGroups][kTileStrips];
  Ints steps[2 * kChunkGroups][kTileStrips];
  Floats offsets[2 * kChunkGroups][kTileStrips];

  Words codes(size_t group, size_t quad, size_t v) const { return all_codes[group][quad][v]; }
  Floats scale(size_t run, size_t v) const { return scales[run][v]; }
  Floats factor(size_t v) const { return scales[0][v]; }
  Ints step(size_t run, size_t v) const { return steps[run][v]; }
  Floats offset(size_t run, size_t v) const { return offsets[run][v]; }
};

// Unrolling makes each shift a constant, and lets groups share their block's factors. Beside a codebook's look-ups
// that is too little to be worth the code.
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
  constexpr size_t kRuns = kGroup / Format::kArithmetic.form.run;
  NOT_UNROLLED for (size_t v = 0; v < kTileStrips; ++v) {
    const StripReader<Format> strip(strips[v]);
    if constexpr (Format::kArithmetic.has_steps) out.scales[0][v] = strip.factor();
    for_each_group<Format>(group_count, [&](size_t group) {
      const auto packed = strip.group(group);
      UNROLLED for (size_t quad = 0; quad < kGroupQuads; quad += 2) {
        Words first = packed.codes(group, quad);
        Words second = packed.codes(group, quad + 1);
        RowPairs::shuffle_quads(first, second);
        out.all_codes[group][quad][v] = first;
        out.all_codes[group][quad + 1][v] = second;
      }
      UNROLLED for (size_t i = 0; i < kRuns; ++i) {
        const size_t run = group * kRuns + i;
        if constexpr (Format::kArithmetic.has_steps) {
          out.steps[run][v] = packed.step(run);
        } else {
          out.scales[run][v] = packed.scale(run);
        }
        if constexpr (Format::kArithmetic.has_offset) out.offsets[run][v] = packed.offset(run);
      }
    });
  }
}

// The sums of kRows rows with kStrips strips, over one chunk. Integer sums are exact. Each run's is then scaled and
// added in column order. With steps, a group stays in integers, and the block's factor and offsets come last.
template <Arithmetic kHow, size_t kRows, size_t kStrips>
class Tile {
 public:
  Tile(const CodeChunk* inputs, float* totals) : inputs_(inputs), totals_(totals) {
    FOR_SUMS sums_[row][v] = kHow.has_steps ? Floats{} : load(total(row, v));
  }

  template <class Weights>
  void add_group(const Weights& weights, size_t group) {
    [[maybe_unused]] Ints stepped[kRows][kStrips]{};
    UNROLLED for (size_t i = 0; i < kRuns; ++i) {
      const size_t run = group * kRuns + i;
      Sums exact[kRows][kStrips];
      sum_run(weights, group, i, exact);
      if constexpr (kHow.has_steps) {
        FOR_SUMS stepped[row][v] += total_of(exact[row][v], weights.step(run, v));
      } else {
        FOR_SUMS add(row, v, to_floats(total_of(exact[row][v])), weights.scale(run, v) * inputs_[row].scales[group]);
        add_offsets(weights, run);
      }
    }
    if constexpr (kHow.has_steps) FOR_SUMS add(row, v, to_floats(stepped[row][v]), splat(inputs_[row].scales[group]));
  }

  template <class Weights>
  void finish(const Weights& weights) {
    if constexpr (kHow.has_steps) {
      FOR_SUMS sums_[row][v] = multiply_add(sums_[row][v], weights.factor(v), load(total(row, v)));
      UNROLLED for (size_t run = 0; run < kChunkGroups * kRuns; ++run) add_offsets(weights, run);
    }
    FOR_SUMS store(total(row, v), sums_[row][v]);
  }

 private:
  using Sums = std::conditional_t<kHow.form.wide_sums, Ints, NarrowSums>;
  static constexpr size_t kRuns = kGroup / kHow.form.run;
  static constexpr size_t kRunQuads = kHow.form.run / 4;

  float* total(size_t row, size_t v) const { return totals_ + row * kPanelRows + v * kLanes; }

  static Sums with_products(Sums sum, Words codes, Words inputs) {
    if constexpr (std::is_same_v<Sums, NarrowSums> || kHow.whole_bytes) {
      return add_products(sum, codes, inputs);
    } else {
      return sum + total_of(add_products(NarrowSums{}, codes, inputs));
    }
  }

  void add(size_t row, size_t v, Floats value, Floats scale) {
    sums_[row][v] = multiply_add(value, scale, sums_[row][v]);
  }

  template <class Weights>
  void add_offsets(const Weights& weights, size_t run) {
    if constexpr (kHow.has_offset) FOR_SUMS add(row, v, weights.offset(run, v), splat(inputs_[row].sums[run]));
  }

  template <class Weights>
  void sum_run(const Weights& weights, size_t group, size_t in_group, Sums (&exact)[kRows][kStrips]) {
    const size_t run = group * kRuns + in_group;
    const size_t first_quad = in_group * kRunQuads;
    FOR_SUMS exact[row][v] = kHow.form.zero != 0 ? broadcast<Sums>(inputs_[row].starts + run) : Sums{};
    if constexpr (RowPairs::kExist && std::is_same_v<Weights, Unpacked>) {
      add_products_in_pairs<RowPairs>(exact, weights, group, first_quad);
    } else {
      UNROLLED for (size_t i = 0; i < kRunQuads; ++i) {
        const size_t quad = first_quad + i;
        Words codes[kStrips];
        UNROLLED for (size_t v = 0; v < kStrips; ++v) codes[v] = weights.codes(group, quad, v), hold(codes[v]);
        FOR_SUMS {
          exact[row][v] = with_products(exact[row][v], codes[v], broadcast<Words>(input_codes(row, group, quad)));
          hold(exact[row][v]);
        }
      }
    }
  }

  // A last odd row is paired with itself.
  template <class Pairs>
  void add_products_in_pairs(Sums (&exact)[kRows][kStrips], const Unpacked& weights, size_t group, size_t first_quad) {
    UNROLLED for (size_t row = 0; row < kRows; row += 2) UNROLLED for (size_t v = 0; v < kStrips; ++v) {
      const size_t other = least(row + 1, kRows - 1);
      Pairs pair(exact[row][v], exact[other][v]);
      UNROLLED for (size_t i = 0; i < kRunQuads; i += 2) {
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

  const CodeChunk* inputs_;
  float* totals_;
  Floats sums_[kRows][kStrips];
};

// The strips take turns, so that a block's scales stay in registers, but all of them are fetched at an even pace.
template <class Format>
[[gnu::flatten, gnu::noinline]] void multiply_packed(Strips strips, size_t group_count, const CodeChunk* input,
                                                     float* totals) {
  constexpr size_t kHalfChunk = kGroupBytes<Format> * kChunkGroups / 2;
  constexpr size_t kPace = kGroupBytes<Format> / kPanelStrips;  // bytes of each strip, at each group
  constexpr size_t kMostLines = lines_in(kPace);
  NOT_UNROLLED for (size_t v = 0; v < kPanelStrips; ++v) {
    const size_t ahead = kHalfChunk + v * group_count * kPace;
    const StripReader<Format> strip(strips[v]);
    Tile<Format::kArithmetic, 1, 1> tile(input, totals + v * kLanes);
    for_each_group<Format>(group_count, [&](size_t group) {
      UNROLLED for (size_t i = 0; i < kMostLines; ++i) {
        const size_t line = lines_in(group * kPace) + i;
        if (line >= lines_in((group + 1) * kPace)) break;
        UNROLLED for (size_t other = 0; other < kPanelStrips; ++other) {
          prefetch(strips[other], ahead + kPrefetchDistance + line * kLine);
          prefetch<CacheLevel::first>(strips[other], ahead + kNearDistance + line * kLine);
        }
      }
      tile.add_group(strip.group(group), group);
    });
    tile.finish(strip);
  }
}

template <Arithmetic kHow>
[[gnu::flatten, gnu::noinline]] void multiply_unpacked(const Unpacked& weights, size_t group_count,
                                                       const CodeChunk* inputs, size_t count, float* totals,
                                                       Lookahead ahead) {
  for_each_tile<kCodeTileRows>(count, [&](auto rows, size_t first) {
    Tile<kHow, rows, kTileStrips> tile(inputs + first, totals + first * kPanelRows);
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
void multiply_codes(Panel panel, const ProductInput& input, size_t first_row, size_t count, float* totals) {
  const size_t lines_ahead = lines_in(kGroupBytes<Format> / ((count + kCodeTileRows - 1) / kCodeTileRows) + 1);
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunk) {
    const Strips chunk{panel.first_strip + column / kGroup * kGroupBytes<Format>, panel.strip_stride};
    const size_t group_count = least(kChunk, input.columns - column) / kGroup;
    const CodeChunk* inputs = chunk_at<CodeChunk>(input, column, first_row);
    if (count == 1) {
      multiply_packed<Format>(chunk, group_count, inputs, totals);
      continue;
    }
    for (size_t v = 0; v < kPanelStrips; v += kTileStrips) {
      Unpacked unpacked;
      unpack<Format>(chunk.from(v), group_count, unpacked);
      multiply_unpacked<Format::kArithmetic>(unpacked, group_count, inputs, count, totals + v * kLanes,
                                             {chunk.from(v), kChunkGroups * kGroupBytes<Format>, lines_ahead});
    }
  }
  if (panel.scales != nullptr) scale_totals(panel.scales, count, totals);
}

template <class Format>
constexpr WeightKernels kForCodes{Format::kArithmetic.whole_bytes ? Operands::whole_bytes : Operands::small_codes,
                                  Format::kArithmetic.form, prepare_codes<Format::kArithmetic.form>,
                                  multiply_codes<Format>};

}  // namespace

WeightKernels integer_weight_kernels(BlockType type) {
  // clang-format off
  switch (type) {
    case BlockType::q4_0:    return kForCodes<SmallBlocks<4, false>>;
    case BlockType::q4_1:    return kForCodes<SmallBlocks<4, true>>;
    case BlockType::q5_0:    return kForCodes<SmallBlocks<5, false>>;
    case BlockType::q5_1:    return kForCodes<SmallBlocks<5, true>>;
    case BlockType::q8_0:    return kForCodes<ByteBlocks>;
    case BlockType::q2_k:    return kForCodes<TwoBitBlocks>;
    case BlockType::q3_k:    return kForCodes<ThreeBitBlocks>;
    case BlockType::q4_k:    return kForCodes<GroupedBlocks<4>>;
    case BlockType::q5_k:    return kForCodes<GroupedBlocks<5>>;
    case BlockType::q6_k:    return kForCodes<SixBitBlocks>;
    case BlockType::q1_0:    return kForCodes<ConsecutiveBitBlocks<1>>;
    case BlockType::q2_0:    return kForCodes<ConsecutiveBitBlocks<2>>;
    case BlockType::tq1_0:   return kForCodes<TernaryDigitBlocks>;
    case BlockType::tq2_0:   return kForCodes<TernaryPairBlocks>;
    case BlockType::iq1_s:   return kForCodes<Iq1SBlocks>;
    case BlockType::iq1_m:   return kForCodes<Iq1MBlocks>;
    case BlockType::iq2_xxs: return kForCodes<Iq2XxsBlocks>;
    case BlockType::iq2_xs:  return kForCodes<Iq2XsBlocks>;
    case BlockType::iq2_s:   return kForCodes<Iq2SBlocks>;
    case BlockType::iq3_xxs: return kForCodes<Iq3XxsBlocks>;
    case BlockType::iq3_s:   return kForCodes<Iq3SBlocks>;
    case BlockType::iq4_nl:  return kForCodes<Iq4NlBlocks>;
    case BlockType::iq4_xs:  return kForCodes<Iq4XsBlocks>;
    case BlockType::mxfp4:   return kForCodes<MxFp4Blocks>;
    case BlockType::nvfp4:   return kForCodes<NvFp4Blocks>;
    default: abort_on_bug("every block type has kernels");
  }
  // clang-format on
}

}  // namespace samovar::SAMOVAR_ISA
