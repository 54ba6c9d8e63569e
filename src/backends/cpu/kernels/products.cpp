// A panel of weights times rows of inputs. One tile of sums serves both cases: a single row reads the panel as it is
// packed, at the speed of memory; more rows share each chunk once it is unpacked into the first-level cache.
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/product_inputs.h"
#include "backends/cpu/kernels/weight_formats.h"

#define FOR_TILE UNROLLED for (size_t row = 0; row < kRows; ++row) UNROLLED for (size_t v = 0; v < kPanelVectors; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kChunkGroups = kChunk / kGroup;
constexpr size_t kGroupQuads = kGroup / 4;
constexpr size_t kCodeTileRows = kRegisters == 32 ? 6 : 4;
constexpr size_t kFloatTileRows = 6;
constexpr size_t kPrefetchDistance = 4096;

// Fetches weights ahead of their use, a few lines at each step, so that memory works while the core does. Panels lie
// in the order of their use, so what follows one is wanted next.
struct Lookahead {
  const std::byte* base;
  size_t offset;
  size_t lines;  // at each step

  void step() {
    for (size_t line = 0; line < lines; ++line) prefetch(base, offset + line * kLine);
    offset += lines * kLine;
  }
};

// A chunk of a panel as it lies in memory.
template <class Format>
struct Packed {
  static constexpr InputForm kForm = Format::kArithmetic.form;
  static constexpr size_t kGroupBytes = Format::kBytes * kPanelRows / Format::kGroups;

  const std::byte* start;

  Block<Format::kBytes> block(size_t group, size_t v) const {
    return {start + group / Format::kGroups * Format::kBytes * kPanelRows, v};
  }
  Words codes(size_t group, size_t quad, size_t v) const { return Format::codes(block(group, v), group, quad); }
  Floats scale(size_t run, size_t v) const { return Format::scale(block(run * kForm.run / kGroup, v), run); }
  Floats offset(size_t group, size_t v) const { return Format::offset(block(group, v), group); }
};

struct Unpacked {
  Words all_codes[kChunkGroups][kGroupQuads][kPanelVectors];
  Floats scales[2 * kChunkGroups][kPanelVectors];
  Floats offsets[kChunkGroups][kPanelVectors];

  Words codes(size_t group, size_t quad, size_t v) const { return all_codes[group][quad][v]; }
  Floats scale(size_t run, size_t v) const { return scales[run][v]; }
  Floats offset(size_t group, size_t v) const { return offsets[group][v]; }
};

template <class Format>
[[gnu::flatten]] void unpack(Packed<Format> packed, size_t group_count, Unpacked& __restrict out) {
  constexpr size_t kRuns = kGroup / Format::kArithmetic.form.run;
  for (size_t v = 0; v < kPanelVectors; ++v) {
    UNROLLED for (size_t group = 0; group < kChunkGroups; ++group) {
      if (group == group_count) break;
      UNROLLED for (size_t quad = 0; quad < kGroupQuads; ++quad) out.all_codes[group][quad][v] =
          packed.codes(group, quad, v);
      UNROLLED for (size_t i = 0; i < kRuns; ++i) out.scales[group * kRuns + i][v] = packed.scale(group * kRuns + i, v);
      if constexpr (Format::kArithmetic.has_offset) out.offsets[group][v] = packed.offset(group, v);
    }
  }
}

// The sums of kRows rows over one chunk. Integer sums are exact; each run's is then scaled and added in column order.
template <Arithmetic kHow, size_t kRows>
class Tile {
 public:
  Tile(const CodeChunk* inputs, float* totals) : inputs_(inputs), totals_(totals) {
    FOR_TILE sums_[row][v] = load(total(row, v));
  }

  template <class Weights>
  void add_group(const Weights& weights, size_t group) {
    constexpr size_t kRuns = kGroup / kHow.form.run;
    UNROLLED for (size_t i = 0; i < kRuns; ++i) add_run(weights, group, group * kRuns + i, i * kRunQuads);
    if constexpr (kHow.has_offset) {
      FOR_TILE sums_[row][v] = multiply_add(weights.offset(group, v), splat(inputs_[row].sums[group]), sums_[row][v]);
    }
  }

  void finish() { FOR_TILE store(total(row, v), sums_[row][v]); }

 private:
  using Sums = std::conditional_t<kHow.whole_bytes, Ints, NarrowSums>;
  static constexpr size_t kRunQuads = kHow.form.run / 4;

  float* total(size_t row, size_t v) const { return totals_ + row * kPanelRows + v * kLanes; }

  template <class Weights>
  void add_run(const Weights& weights, size_t group, size_t run, size_t first_quad) {
    Sums exact[kRows][kPanelVectors];
    FOR_TILE exact[row][v] = kHow.form.zero != 0 ? broadcast<Sums>(inputs_[row].starts + run) : Sums{};
    UNROLLED for (size_t i = 0; i < kRunQuads; ++i) {
      const size_t quad = first_quad + i;
      Words codes[kPanelVectors];
      UNROLLED for (size_t v = 0; v < kPanelVectors; ++v) codes[v] = weights.codes(group, quad, v), hold(codes[v]);
      FOR_TILE {
        exact[row][v] =
            add_products(exact[row][v], codes[v], broadcast<Words>(inputs_[row].codes + group * kGroup + 4 * quad));
        hold(exact[row][v]);
      }
    }
    FOR_TILE {
      const Floats scale = weights.scale(run, v) * inputs_[row].scales[group];
      sums_[row][v] = multiply_add(to_floats(total_of(exact[row][v])), scale, sums_[row][v]);
    }
  }

  const CodeChunk* inputs_;
  float* totals_;
  Floats sums_[kRows][kPanelVectors];
};

template <class Format>
[[gnu::flatten]] void multiply_packed(Packed<Format> weights, size_t group_count, const CodeChunk* input,
                                      float* totals) {
  constexpr size_t kGroupBytes = Packed<Format>::kGroupBytes;
  Tile<Format::kArithmetic, 1> tile(input, totals);
  UNROLLED for (size_t group = 0; group < kChunkGroups; ++group) {
    if (group == group_count) break;
    UNROLLED for (size_t i = 0; i < kGroupBytes; i += kLine)
        prefetch(weights.start, kPrefetchDistance + group * kGroupBytes + i);
    tile.add_group(weights, group);
  }
  tile.finish();
}

template <Arithmetic kHow>
[[gnu::flatten, gnu::noinline]] void multiply_unpacked(const Unpacked& weights, size_t group_count,
                                                       const CodeChunk* inputs, size_t count, float* totals,
                                                       Lookahead ahead) {
  for_each_tile<kCodeTileRows>(count, [&](auto rows, size_t first) {
    Tile<kHow, rows> tile(inputs + first, totals + first * kPanelRows);
    for (size_t group = 0; group < group_count; ++group) {
      ahead.step();
      tile.add_group(weights, group);
    }
    tile.finish();
  });
}

template <class Format>
void multiply_codes(const std::byte* panel, const ProductInput& input, size_t first_row, size_t count, float* totals) {
  constexpr size_t kGroupBytes = Packed<Format>::kGroupBytes;
  const size_t tile_count = (count + kCodeTileRows - 1) / kCodeTileRows;
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunk) {
    const Packed<Format> packed{panel + column / kGroup * kGroupBytes};
    const size_t group_count = least(kChunk, input.columns - column) / kGroup;
    const CodeChunk* inputs = chunk_at<CodeChunk>(input, column, first_row);
    if (count == 1) {
      multiply_packed(packed, group_count, inputs, totals);
      continue;
    }
    Unpacked unpacked;
    unpack(packed, group_count, unpacked);
    const Lookahead ahead{packed.start, kChunkGroups * kGroupBytes, (kGroupBytes - 1) / kLine / tile_count + 1};
    multiply_unpacked<Format::kArithmetic>(unpacked, group_count, inputs, count, totals, ahead);
  }
}

// Floats widen in a step or two, so every tile reads them as they are stored.
template <class Format, size_t kRows>
void multiply_float_tile(const typename Format::Bits* weights, size_t columns, const FloatChunk* inputs,
                         float* totals) {
  constexpr size_t kColumnBytes = kPanelRows * sizeof *weights;
  Floats sums[kRows][kPanelVectors];
  FOR_TILE sums[row][v] = load(totals + row * kPanelRows + v * kLanes);
  for (size_t column = 0; column < columns; ++column, weights += kPanelRows) {
    UNROLLED for (size_t i = 0; i < kColumnBytes; i += kLine) prefetch(weights, kPrefetchDistance + i);
    Floats wide[kPanelVectors];
    UNROLLED for (size_t v = 0; v < kPanelVectors; ++v) wide[v] = Format::read(weights + v * kLanes), hold(wide[v]);
    FOR_TILE sums[row][v] = multiply_add(wide[v], splat(inputs[row].values[column]), sums[row][v]);
  }
  FOR_TILE store(totals + row * kPanelRows + v * kLanes, sums[row][v]);
}

template <class Format>
[[gnu::flatten]] void multiply_floats(const std::byte* panel, const ProductInput& input, size_t first_row, size_t count,
                                      float* totals) {
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunk) {
    const auto* weights = reinterpret_cast<const typename Format::Bits*>(panel) + column * kPanelRows;
    const FloatChunk* inputs = chunk_at<FloatChunk>(input, column, first_row);
    for_each_tile<kFloatTileRows>(count, [&](auto rows, size_t first) {
      multiply_float_tile<Format, rows>(weights, least(kChunk, input.columns - column), inputs + first,
                                        totals + first * kPanelRows);
    });
  }
}

template <class Format>
constexpr WeightKernels kForCodes{Format::kArithmetic.form, prepare_codes<Format::kArithmetic.form>,
                                  multiply_codes<Format>};

template <class Format>
constexpr WeightKernels kForFloats{{.floats = true}, prepare_floats, multiply_floats<Format>};

}  // namespace

WeightKernels weight_kernels(BlockType type) {
  // clang-format off
  switch (type) {
    case BlockType::f32:  return kForFloats<F32>;
    case BlockType::f16:  return kForFloats<F16>;
    case BlockType::bf16: return kForFloats<BF16>;
    case BlockType::q4_0: return kForCodes<SmallBlocks<4, false>>;
    case BlockType::q4_1: return kForCodes<SmallBlocks<4, true>>;
    case BlockType::q5_0: return kForCodes<SmallBlocks<5, false>>;
    case BlockType::q5_1: return kForCodes<SmallBlocks<5, true>>;
    case BlockType::q8_0: return kForCodes<ByteBlocks>;
    case BlockType::q4_k: return kForCodes<GroupedBlocks<4>>;
    case BlockType::q5_k: return kForCodes<GroupedBlocks<5>>;
    case BlockType::q6_k: return kForCodes<SixBitBlocks>;
  }
  // clang-format on
  abort_on_bug("every block type has kernels");
}

}  // namespace samovar::SAMOVAR_ISA
