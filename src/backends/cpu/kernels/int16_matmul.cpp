// GEMM of a panel of f16 or bf16 weights in 16-bit integers, for vision towers, whose every step has many rows. On x86
// one instruction then multiplies twice as many numbers as with floats.
//
// Each chunk of a row, of weights or of activations, is scaled to a length of at most kLongestVector. The sums are then
// exact in 32 bits, and rounding costs a ten-thousandth of the chunk's length, which is half of what half floats would.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/matmul_inputs.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kInt16TileRows = 6;
constexpr size_t kInt16StepPairs = 8;  // pairs of columns in one unrolled step; the chunk is padded to whole steps

constexpr size_t padded_pairs(size_t columns) {
  return (columns + 2 * kInt16StepPairs - 1) / (2 * kInt16StepPairs) * kInt16StepPairs;
}

// The scale for numbers with this largest magnitude and this sum of squares, lane by lane. A NaN is kept.
Floats int16_scales(Ints largest_bits, Floats squares) {
  Floats scales = Floats(max_of(largest_bits, Ints(splat(1e-15F)))) / kLargestShort;
  for (size_t i = 0; i < kLanes; ++i) scales[i] = std::max(scales[i], __builtin_sqrtf(squares[i]) / kLongestVector);
  return scales;
}

void quantize_to_int16(const float* values, const MatmulInput& input, size_t row) {
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    Int16Chunk& chunk = *chunk_at<Int16Chunk>(input, column, row);
    const size_t count = min_of(kChunkColumns, input.columns - column);
    const auto part = [&](size_t i) { return i < count ? load_up_to(values + column + i, count - i) : Floats{}; };
    Ints bits{};
    Floats squares{};
    for (size_t i = 0; i < count; i += kLanes) {
      const Floats x = part(i);
      bits = max_of(bits, magnitude_bits(x));
      squares = multiply_add(x, x, squares);
    }
    const Floats scale = int16_scales(largest_lane(bits), sum_of_lanes(squares));
    const Floats factor = 1 / scale;
    chunk.scale = scale[0];
    for (size_t i = 0; i < 2 * padded_pairs(count); i += kLanes)
      store_shorts(chunk.codes + i, round_to_ints(part(i) * factor));
  }
}

// One chunk of a register tile's strips. A word holds a lane's codes for two columns.
struct Int16Weights {
  Shorts codes[kChunkColumns / 2][kTileStrips];
  Floats scales[kTileStrips];
};

template <class Format>
void quantize_strips(Strips strips, size_t count, Int16Weights& out) {
  for (size_t v = 0; v < kTileStrips; ++v) {
    const auto column = [&](size_t i) {
      return i < count ? Format::read(strips[v] + i * kLanes * sizeof(typename Format::Bits)) : Floats{};
    };
    Ints bits{};
    Floats squares{};
    for (size_t i = 0; i < count; ++i) {
      bits = max_of(bits, magnitude_bits(column(i)));
      squares = multiply_add(column(i), column(i), squares);
    }
    out.scales[v] = int16_scales(bits, squares);
    const Floats factor = 1 / out.scales[v];
    const auto codes = [&](size_t i) { return Words(round_to_ints(column(i) * factor)); };
    for (size_t pair = 0; pair < padded_pairs(count); ++pair)
      out.codes[pair][v] = Shorts((codes(2 * pair) & 0xFFFFU) | codes(2 * pair + 1) << 16);
  }
}

// The microkernel. It prefetches `ahead`, which is its share of the next tile's activations.
template <size_t kRows, size_t kStrips = kTileStrips>
void int16_microkernel(const Int16Weights& weights, size_t pair_count, const Int16Chunk* inputs, const std::byte* ahead,
                       float* totals) {
  constexpr size_t kStepCount = kChunkColumns / 2 / kInt16StepPairs * kPanelStrips / kStrips;
  constexpr size_t kLines = cache_lines_in(kRows * sizeof(Int16Chunk) / kStepCount);
  Ints sums[kRows][kStrips];
  FOR_SUMS sums[row][v] = Ints{};
  NOT_UNROLLED for (size_t step = 0; step < pair_count; step += kInt16StepPairs, ahead += kLines * kLineBytes) {
    UNROLLED for (size_t line = 0; line < kLines; ++line) prefetch<CacheLevel::first>(ahead, line * kLineBytes);
    UNROLLED for (size_t i = 0; i < kInt16StepPairs; ++i) {
      Shorts codes[kStrips];
      UNROLLED for (size_t v = 0; v < kStrips; ++v) {
        codes[v] = weights.codes[step + i][v];
        pin_register(codes[v]);
      }
      FOR_SUMS {
        sums[row][v] = add_pair_products(sums[row][v], codes[v], broadcast<Shorts>(inputs[row].codes + 2 * (step + i)));
        pin_register(sums[row][v]);
      }
    }
  }
  FOR_SUMS {
    float* total = totals + row * kPanelRows + v * kLanes;
    store(total, multiply_add(to_floats(sums[row][v]), weights.scales[v] * inputs[row].scale, load(total)));
  }
}

[[gnu::flatten, gnu::noinline]] void int16_gemm(const Int16Weights* weights, size_t pair_count,
                                                const Int16Chunk* inputs, size_t count, float* totals) {
  constexpr size_t kTiles = kPanelStrips / kTileStrips;
  for_each_tile<kInt16TileRows>(count, [&](auto rows, size_t first) {
    const auto* next = reinterpret_cast<const std::byte*>(inputs + first + rows);
    NOT_UNROLLED for (size_t i = 0; i < kTiles; ++i) {
      int16_microkernel<rows>(weights[i], pair_count, inputs + first, next + i * rows * sizeof(Int16Chunk) / kTiles,
                              totals + first * kPanelRows + i * kTileStrips * kLanes);
    }
  });
}

template <class Format>
void int16_matmul(Panel panel, const MatmulInput& input, size_t first_row, size_t count, float* totals) {
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    const Strips chunk{panel.first_strip + column * kLanes * sizeof(typename Format::Bits), panel.strip_stride};
    const size_t columns = min_of(kChunkColumns, input.columns - column);
    Int16Weights weights[kPanelStrips / kTileStrips];
    for (size_t v = 0; v < kPanelStrips; v += kTileStrips)
      quantize_strips<Format>(chunk.from(v), columns, weights[v / kTileStrips]);
    int16_gemm(weights, padded_pairs(columns), chunk_at<Int16Chunk>(input, column, first_row), count, totals);
  }
}

template <class Format>
constexpr MatmulKernels kInt16Kernels{OperandType::shorts, {.is_int16 = true}, quantize_to_int16, int16_matmul<Format>};

}  // namespace

// The instruction sets with four lanes, Arm's and the portable one, multiply floats as fast.
std::optional<MatmulKernels> int16_matmul_kernels(BlockType type) {
  if constexpr (kLanes > 4) {
    if (type == BlockType::f16) return kInt16Kernels<F16>;
    if (type == BlockType::bf16) return kInt16Kernels<BF16>;
  }
  return std::nullopt;
}

}  // namespace samovar::SAMOVAR_ISA
