// A panel of float weights times rows of floats. A span is the columns that share a chunk and a scale. Each span's sum
// is scaled, and added in column order.
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/product_inputs.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kFloatTileRows = 6;

struct Span {
  Strips weights;
  size_t columns;
  const FloatChunk* inputs;
  size_t first_column;  // in the chunk
  const float* scales;
  float* totals;

  Span from_strip(size_t v) const {
    return {weights.from(v), columns, inputs, first_column, scales + v * kLanes, totals + v * kLanes};
  }
};

template <class Format, size_t kRows, size_t kStrips>
void multiply_float_tile(const Span& span, size_t first_row) {
  constexpr size_t kColumnBytes = kLanes * sizeof(typename Format::Bits);
  const FloatChunk* inputs = span.inputs + first_row;
  Floats sums[kRows][kStrips];
  FOR_SUMS sums[row][v] = Floats{};
  for (size_t column = 0; column < span.columns; ++column) {
    Floats wide[kStrips];
    UNROLLED for (size_t v = 0; v < kStrips; ++v) {
      prefetch(span.weights[v], column * kColumnBytes + kPrefetchDistance);
      wide[v] = Format::read(span.weights[v] + column * kColumnBytes);
      hold(wide[v]);
    }
    FOR_SUMS sums[row][v] = multiply_add(wide[v], splat(inputs[row].values[span.first_column + column]), sums[row][v]);
  }
  FOR_SUMS {
    float* total = span.totals + (first_row + row) * kPanelRows + v * kLanes;
    store(total, multiply_add(sums[row][v], load(span.scales + v * kLanes), load(total)));
  }
}

// Wider floats widen in a step or two, so every tile reads them as they are stored. FP8 is widened once for all.
template <class Format>
[[gnu::flatten, gnu::noinline]] void multiply_float_tiles(Span span, size_t count) {
  if constexpr (std::is_same_v<Format, FP8>) {
    Floats wide[kTileStrips][kChunk];
    for (size_t v = 0; v < kTileStrips; ++v) {
      for (size_t i = 0; i < span.columns; ++i) wide[v][i] = FP8::read(span.weights[v] + i * kLanes);
    }
    span.weights = {reinterpret_cast<const std::byte*>(wide), sizeof wide[0]};
    multiply_float_tiles<F32>(span, count);
  } else {
    for_each_tile<kFloatTileRows>(
        count, [&](auto rows, size_t first) { multiply_float_tile<Format, rows, kTileStrips>(span, first); });
  }
}

template <class Format>
[[gnu::flatten]] void multiply_floats(Panel panel, const ProductInput& input, size_t first_row, size_t count,
                                      float* totals) {
  constexpr float kUnit = std::is_same_v<Format, FP8> ? FP8::kUnit : 1;
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns;) {
    float scales[kPanelRows];
    for (size_t i = 0; i < kPanelRows; i += kLanes) {
      const size_t tile = column / panel.tile_columns;
      store(scales + i, kUnit * (panel.scales != nullptr ? load(panel.scales + tile * kPanelRows + i) : splat(1)));
    }
    const size_t left_in_tile = least(panel.tile_columns - column % panel.tile_columns, input.columns - column);
    const Span span{{panel.first_strip + column * kLanes * sizeof(typename Format::Bits), panel.strip_stride},
                    least(kChunk - column % kChunk, left_in_tile),
                    chunk_at<FloatChunk>(input, column, first_row),
                    column % kChunk,
                    scales,
                    totals};
    if (count == 1) multiply_float_tile<Format, 1, kPanelStrips>(span, 0);
    for (size_t v = 0; count > 1 && v < kPanelStrips; v += kTileStrips) {
      multiply_float_tiles<Format>(span.from_strip(v), count);
    }
    column += span.columns;
  }
}

template <class Format>
constexpr WeightKernels kForFloats{Operands::floats, {.floats = true}, prepare_floats, multiply_floats<Format>};

}  // namespace

WeightKernels float_weight_kernels(BlockType type) {
  // clang-format off
  switch (type) {
    case BlockType::f32:     return kForFloats<F32>;
    case BlockType::f16:     return kForFloats<F16>;
    case BlockType::bf16:    return kForFloats<BF16>;
    case BlockType::f8_e4m3: return kForFloats<FP8>;
    default: abort_on_bug("every float type has kernels");
  }
  // clang-format on
}

}  // namespace samovar::SAMOVAR_ISA
