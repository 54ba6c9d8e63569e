// A panel of weights times rows of inputs. One tile of sums serves both cases: a single row reads the panel as it is
// packed, at the speed of memory; more rows share each chunk once it is unpacked into the first-level cache.
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/product_inputs.h"
#include "backends/cpu/kernels/weight_formats.h"

#define FOR_TILE UNROLLED for (size_t row = 0; row < kRows; ++row) UNROLLED for (size_t v = 0; v < kStrips; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kChunkGroups = kChunk / kGroup;
constexpr size_t kGroupQuads = kGroup / 4;
constexpr size_t kTileStrips = 2;  // for more than one row
constexpr size_t kCodeTileRows = kRegisters == 32 ? 6 : 4;
constexpr size_t kFloatTileRows = 6;
constexpr size_t kPrefetchDistance = 1024;

// Consecutive strips of a panel, from some column on. What follows a strip in memory is wanted next.
struct Strips {
  const std::byte* first;
  size_t stride;

  const std::byte* operator[](size_t v) const { return first + v * stride; }
  Strips from(size_t v) const { return {first + v * stride, stride}; }
};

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

// A chunk as it lies in memory.
template <class Format>
struct Packed {
  static constexpr size_t kRun = Format::kArithmetic.form.run;
  static constexpr size_t kGroupBytes = Format::kBytes * kLanes / Format::kGroups;  // of a strip

  Strips strips;

  Block<Format::kBytes> block(size_t group, size_t v) const {
    return {strips[v] + group / Format::kGroups * Format::kBytes * kLanes};
  }
  Words codes(size_t group, size_t quad, size_t v) const { return Format::codes(block(group, v), group, quad); }
  Floats scale(size_t run, size_t v) const { return Format::scale(block(run * kRun / kGroup, v), run); }
  Floats offset(size_t group, size_t v) const { return Format::offset(block(group, v), group); }
};

struct Unpacked {
  Words all_codes[kChunkGroups][kGroupQuads][kTileStrips];
  Floats scales[2 * kChunkGroups][kTileStrips];
  Floats offsets[kChunkGroups][kTileStrips];

  Words codes(size_t group, size_t quad, size_t v) const { return all_codes[group][quad][v]; }
  Floats scale(size_t run, size_t v) const { return scales[run][v]; }
  Floats offset(size_t group, size_t v) const { return offsets[group][v]; }
};

template <class Format>
[[gnu::flatten]] void unpack(Packed<Format> packed, size_t group_count, Unpacked& __restrict out) {
  constexpr size_t kRuns = kGroup / Format::kArithmetic.form.run;
  for (size_t v = 0; v < kTileStrips; ++v) {
    UNROLLED for (size_t group = 0; group < kChunkGroups; ++group) {
      if (group == group_count) break;
      UNROLLED for (size_t i = 0; i < kGroupQuads; ++i) out.all_codes[group][i][v] = packed.codes(group, i, v);
      UNROLLED for (size_t i = 0; i < kRuns; ++i) out.scales[group * kRuns + i][v] = packed.scale(group * kRuns + i, v);
      if constexpr (Format::kArithmetic.has_offset) out.offsets[group][v] = packed.offset(group, v);
    }
  }
}

// The sums of kRows rows with kStrips strips, over one chunk. Integer sums are exact; each run's is then scaled and
// added in column order.
template <Arithmetic kHow, size_t kRows, size_t kStrips>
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
    Sums exact[kRows][kStrips];
    FOR_TILE exact[row][v] = kHow.form.zero != 0 ? broadcast<Sums>(inputs_[row].starts + run) : Sums{};
    UNROLLED for (size_t i = 0; i < kRunQuads; ++i) {
      const size_t quad = first_quad + i;
      Words codes[kStrips];
      UNROLLED for (size_t v = 0; v < kStrips; ++v) codes[v] = weights.codes(group, quad, v), hold(codes[v]);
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
  Floats sums_[kRows][kStrips];
};

// The strips take turns, so that a block's scales stay in registers, but all of them are fetched at an even pace.
template <class Format>
[[gnu::flatten, gnu::noinline]] void multiply_packed(Strips strips, size_t group_count, const CodeChunk* input,
                                                     float* totals) {
  constexpr size_t kHalfChunk = Packed<Format>::kGroupBytes * kChunkGroups / 2;
  constexpr size_t kPace = Packed<Format>::kGroupBytes / kPanelStrips;  // bytes of each strip, at each group
  NOT_UNROLLED for (size_t v = 0; v < kPanelStrips; ++v) {
    const size_t ahead = kHalfChunk + kPrefetchDistance + v * group_count * kPace;
    Tile<Format::kArithmetic, 1, 1> tile(input, totals + v * kLanes);
    UNROLLED for (size_t group = 0; group < kChunkGroups; ++group) {
      if (group == group_count) break;
      const size_t end = lines_in((group + 1) * kPace);
      UNROLLED for (size_t line = lines_in(group * kPace); line < end; ++line) {
        UNROLLED for (size_t i = 0; i < kPanelStrips; ++i) prefetch(strips[i], ahead + line * kLine);
      }
      tile.add_group(Packed<Format>{strips.from(v)}, group);
    }
    tile.finish();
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
    tile.finish();
  });
}

template <class Format>
void multiply_codes(Panel panel, const ProductInput& input, size_t first_row, size_t count, float* totals) {
  constexpr size_t kGroupBytes = Packed<Format>::kGroupBytes;
  const size_t lines_ahead = lines_in(kGroupBytes / ((count + kCodeTileRows - 1) / kCodeTileRows) + 1);
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunk) {
    const Strips chunk{panel.first_strip + column / kGroup * kGroupBytes, panel.strip_stride};
    const size_t group_count = least(kChunk, input.columns - column) / kGroup;
    const CodeChunk* inputs = chunk_at<CodeChunk>(input, column, first_row);
    if (count == 1) {
      multiply_packed<Format>(chunk, group_count, inputs, totals);
      continue;
    }
    for (size_t v = 0; v < kPanelStrips; v += kTileStrips) {
      Unpacked unpacked;
      unpack<Format>({chunk.from(v)}, group_count, unpacked);
      multiply_unpacked<Format::kArithmetic>(unpacked, group_count, inputs, count, totals + v * kLanes,
                                             {chunk.from(v), kChunkGroups * kGroupBytes, lines_ahead});
    }
  }
}

// Floats widen in a step or two, so every tile reads them as they are stored.
template <class Format, size_t kRows, size_t kStrips>
void multiply_float_tile(Strips weights, size_t columns, const FloatChunk* inputs, float* totals) {
  constexpr size_t kColumnBytes = kLanes * sizeof(typename Format::Bits);
  Floats sums[kRows][kStrips];
  FOR_TILE sums[row][v] = load(totals + row * kPanelRows + v * kLanes);
  for (size_t column = 0; column < columns; ++column) {
    Floats wide[kStrips];
    UNROLLED for (size_t v = 0; v < kStrips; ++v) {
      prefetch(weights[v], column * kColumnBytes + kPrefetchDistance);
      wide[v] = Format::read(weights[v] + column * kColumnBytes);
      hold(wide[v]);
    }
    FOR_TILE sums[row][v] = multiply_add(wide[v], splat(inputs[row].values[column]), sums[row][v]);
  }
  FOR_TILE store(totals + row * kPanelRows + v * kLanes, sums[row][v]);
}

template <class Format>
[[gnu::flatten]] void multiply_floats(Panel panel, const ProductInput& input, size_t first_row, size_t count,
                                      float* totals) {
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunk) {
    const Strips chunk{panel.first_strip + column * kLanes * sizeof(typename Format::Bits), panel.strip_stride};
    const size_t columns = least(kChunk, input.columns - column);
    const FloatChunk* inputs = chunk_at<FloatChunk>(input, column, first_row);
    if (count == 1) {
      multiply_float_tile<Format, 1, kPanelStrips>(chunk, columns, inputs, totals);
      continue;
    }
    for_each_tile<kFloatTileRows>(count, [&](auto rows, size_t first) {
      for (size_t v = 0; v < kPanelStrips; v += kTileStrips) {
        multiply_float_tile<Format, rows, kTileStrips>(chunk.from(v), columns, inputs + first,
                                                       totals + first * kPanelRows + v * kLanes);
      }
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

#undef FOR_TILE
