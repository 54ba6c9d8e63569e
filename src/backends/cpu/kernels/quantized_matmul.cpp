// Matmul of a panel of quantized weights with int8 activations.
//
// GEMV (one row as in decode, or a few as with draft tokens) unpacks the weights in registers, and is bound by memory
// bandwidth. GEMM (more rows, as in prefill) unpacks each chunk once into the L1 cache, where all rows reuse it. Both
// use the same microkernel, so they give the same bits.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/quantized_microkernel.h"
#include "backends/cpu/kernels/ternary_formats.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kGemmTileRows = kIsCompact ? 3 : kRegisters == 32 ? 6 : 5;
constexpr size_t kPanelTiles = kPanelStrips / kTileStrips;

template <class Format>
using InputChunk = ChunkOf<Format::kArithmetic.input_format.has_shorts>;

// The most rows in a GEMV's register tile. A K-quant's GEMV is unrolled over a block's groups, which leaves registers
// and instruction cache for only a few rows. Where look-ups dominate, a GEMM is as fast for two rows.
template <class Format>
constexpr size_t gemv_tile_rows() {
  if (kIsCompact) return 1;
  if (Format::kGroups == 1) return kGemmTileRows;
  return Format::kArithmetic.has_sub_scales ? 3 : 1;
}

// The most rows that a GEMV takes, in one tile or several. Widening the codes pays only from some 20 rows on.
template <class Format>
constexpr size_t gemv_rows() {
  return Format::kArithmetic.input_format.has_shorts ? 20 : gemv_tile_rows<Format>();
}

// Prefetches the next kBytes of each of the panel's strips, as step `step` of a sequence that starts at `offset`.
template <size_t kBytes, bool kAlsoNear>
void prefetch_strips(Strips strips, size_t offset, size_t step) {
  constexpr size_t kMaxLines = cache_lines_in(kBytes);
  UNROLLED for (size_t i = 0; i < kMaxLines; ++i) {
    const size_t line = cache_lines_in(step * kBytes) + i;
    if (line >= cache_lines_in((step + 1) * kBytes)) break;
    UNROLLED for (size_t v = 0; v < kPanelStrips; ++v) {
      prefetch(strips[v], offset + kPrefetchDistance + line * kLineBytes);
      if (kAlsoNear) prefetch<CacheLevel::first>(strips[v], offset + kNearDistance + line * kLineBytes);
    }
  }
}

// GEMV over one chunk. It computes one or two strips at a time, so that a block's scales stay in registers, but
// prefetches all strips at an even pace throughout.
template <class Format, size_t kRows>
[[gnu::flatten, gnu::noinline]] void gemv(Strips strips, size_t group_count, const InputChunk<Format>* inputs,
                                          float* totals) {
  constexpr size_t kStrips = kRows > 1 && Format::kGroups == 1 ? kTileStrips : 1;
  constexpr size_t kHalfChunk = kGroupBytes<Format> * kChunkGroups / 2;
  constexpr size_t kPace = kGroupBytes<Format> * kStrips / kPanelStrips;  // bytes of each strip, at each group
  NOT_UNROLLED for (size_t v = 0; v < kPanelStrips; v += kStrips) {
    const StripReader<Format> strip(strips.from(v));
    Microkernel<Format::kArithmetic, kRows, kStrips> tile(inputs, totals + v * kLanes);
    for_each_group<Format, kStrips == 1>(group_count, [&](size_t group) {
      prefetch_strips<kPace, kRows == 1>(strips, kHalfChunk + v / kStrips * group_count * kPace, group);
      tile.add_group(strip.group(group), group);
    });
    tile.finish(strip);
  }
}

// Prefetches the GEMM's next chunk of weights, a few cache lines at each step, so that loading overlaps with computing.
struct WeightPrefetcher {
  Strips strips;
  size_t offset;
  size_t end;
  size_t lines;  // cache lines of each strip, at each step

  void step() {
    for (size_t line = 0; line < lines && offset < end; ++line, offset += kLineBytes) {
      UNROLLED for (size_t v = 0; v < kPanelStrips; ++v) prefetch(strips[v], offset);
    }
  }
};

// Prefetches kRows rows of activations from L2 into L1, as step `step` of the kPanelTiles * kChunkGroups.
template <size_t kRows, class Chunk>
void prefetch_rows(const Chunk* inputs, size_t step) {
  constexpr size_t kLines = cache_lines_in(kRows * sizeof(Chunk) / (kPanelTiles * kChunkGroups));
  UNROLLED for (size_t i = 0; i < kLines; ++i) prefetch<CacheLevel::first>(inputs, (step * kLines + i) * kLineBytes);
}

// GEMM over one unpacked chunk, kGemmTileRows rows at a time.
template <Arithmetic kArithmetic, class Weights, class Chunk>
[[gnu::flatten, gnu::noinline]] void gemm(const Weights* weights, size_t group_count, const Chunk* inputs, size_t count,
                                          float* totals, WeightPrefetcher ahead) {
  for_each_tile<kGemmTileRows>(count, [&](auto rows, size_t first) {
    NOT_UNROLLED for (size_t i = 0; i < kPanelTiles; ++i) {
      Microkernel<kArithmetic, rows, kTileStrips> tile(inputs + first,
                                                       totals + first * kPanelRows + i * kTileStrips * kLanes);
      for (size_t group = 0; group < group_count; ++group) {
        ahead.step();
        prefetch_rows<rows>(inputs + first + rows, i * kChunkGroups + group);
        tile.add_group(weights[i], group);
      }
      tile.finish(weights[i]);
    }
  });
}

void scale_totals(const float* scales, size_t count, float* totals) {
  for (size_t i = 0; i < count * kPanelRows; i += kLanes) {
    store(totals + i, load(totals + i) * load(scales + i % kPanelRows));
  }
}

template <class Format>
void quantized_matmul(Panel panel, const MatmulInput& input, size_t first_row, size_t count, float* totals) {
  constexpr size_t kChunkBytes = kChunkGroups * kGroupBytes<Format>;  // in one strip
  const size_t tile_count = (count + kGemmTileRows - 1) / kGemmTileRows * kPanelTiles;
  const size_t lines_ahead = cache_lines_in(kGroupBytes<Format> / tile_count + 1);
  std::memset(totals, 0, count * kPanelRows * sizeof(float));
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    const Strips chunk{panel.first_strip + column / kGroup * kGroupBytes<Format>, panel.strip_stride};
    const size_t group_count = min_of(kChunkColumns, input.columns - column) / kGroup;
    const auto* inputs = chunk_at<InputChunk<Format>>(input, column, first_row);
    if (count <= gemv_rows<Format>()) {
      for_each_tile<gemv_tile_rows<Format>()>(count, [&](auto rows, size_t first) {
        gemv<Format, rows>(chunk, group_count, inputs + first, totals + first * kPanelRows);
      });
      continue;
    }
    UnpackedFor<Format> unpacked[kPanelTiles];
    for (size_t i = 0; i < kPanelTiles; ++i) unpack<Format>(chunk.from(i * kTileStrips), group_count, unpacked[i]);
    const size_t next = group_count * kGroupBytes<Format>;
    gemm<Format::kArithmetic>(unpacked, group_count, inputs, count, totals,
                              {chunk, next, next + 2 * kChunkBytes, lines_ahead});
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
