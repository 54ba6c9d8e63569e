// Matmul of a panel of float weights (f32, f16, bf16 or FP8) with f32 activations. GEMV and GEMM use the same
// microkernel, so they give the same bits.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/matmul_inputs.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kFloatTileRows = 6;

// Consecutive columns that are in one chunk and share their scales. Each span's sum is scaled, and added to the totals
// in column order.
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

// The microkernel: kRows rows of activations times kStrips strips, over one span.
template <class Format, size_t kRows, size_t kStrips>
void float_microkernel(const Span& span, size_t first_row) {
  constexpr size_t kColumnBytes = kLanes * sizeof(typename Format::Bits);
  const FloatChunk* inputs = span.inputs + first_row;
  Floats sums[kRows][kStrips];
  FOR_SUMS sums[row][v] = Floats{};
  for (size_t column = 0; column < span.columns; ++column) {
    Floats wide[kStrips];
    UNROLLED for (size_t v = 0; v < kStrips; ++v) {
      prefetch(span.weights[v], column * kColumnBytes + kPrefetchDistance);
      wide[v] = Format::read(span.weights[v] + column * kColumnBytes);
      pin_register(wide[v]);
    }
    FOR_SUMS sums[row][v] = multiply_add(wide[v], splat(inputs[row].values[span.first_column + column]), sums[row][v]);
  }
  FOR_SUMS {
    float* total = span.totals + (first_row + row) * kPanelRows + v * kLanes;
    store(total, multiply_add(sums[row][v], load(span.scales + v * kLanes), load(total)));
  }
}

// GEMM over one span. f16 and bf16 convert to f32 in an instruction or two, so each tile reads them as stored. FP8
// costs more, and is converted once for all tiles.
template <class Format>
[[gnu::flatten, gnu::noinline]] void float_gemm(Span span, size_t count) {
  if constexpr (std::is_same_v<Format, FP8>) {
    Floats wide[kTileStrips][kChunkColumns];
    for (size_t v = 0; v < kTileStrips; ++v) {
      for (size_t i = 0; i < span.columns; ++i) wide[v][i] = FP8::read(span.weights[v] + i * kLanes);
    }
    span.weights = {reinterpret_cast<const std::byte*>(wide), sizeof wide[0]};
    float_gemm<F32>(span, count);
  } else {
    for_each_tile<kFloatTileRows>(
        count, [&](auto rows, size_t first) { float_microkernel<Format, rows, kTileStrips>(span, first); });
  }
}

template <class Format>
[[gnu::flatten]] void float_matmul(Panel panel, const MatmulInput& input, size_t first_row, size_t count,
                                   float* totals) {
  constexpr float kUnit = std::is_same_v<Format, FP8> ? FP8::kUnit : 1;
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns;) {
    float scales[kPanelRows];
    for (size_t i = 0; i < kPanelRows; i += kLanes) {
      const size_t tile = column / panel.tile_columns;
      store(scales + i, kUnit * (panel.scales != nullptr ? load(panel.scales + tile * kPanelRows + i) : splat(1)));
    }
    const size_t left_in_tile = min_of(panel.tile_columns - column % panel.tile_columns, input.columns - column);
    const Span span{{panel.first_strip + column * kLanes * sizeof(typename Format::Bits), panel.strip_stride},
                    min_of(kChunkColumns - column % kChunkColumns, left_in_tile),
                    chunk_at<FloatChunk>(input, column, first_row),
                    column % kChunkColumns,
                    scales,
                    totals};
    if (count == 1) float_microkernel<Format, 1, kPanelStrips>(span, 0);  // GEMV
    for (size_t v = 0; count > 1 && v < kPanelStrips; v += kTileStrips) {
      float_gemm<Format>(span.from_strip(v), count);
    }
    column += span.columns;
  }
}

template <class Format>
constexpr MatmulKernels kFloatKernels{OperandType::floats, {.floats = true}, copy_activations, float_matmul<Format>};

}  // namespace

MatmulKernels float_matmul_kernels(BlockType type) {
  // clang-format off
  switch (type) {
    case BlockType::f32:     return kFloatKernels<F32>;
    case BlockType::f16:     return kFloatKernels<F16>;
    case BlockType::bf16:    return kFloatKernels<BF16>;
    case BlockType::f8_e4m3: return kFloatKernels<FP8>;
    default: abort_on_bug("every float type has kernels");
  }
  // clang-format on
}

}  // namespace samovar::SAMOVAR_ISA
