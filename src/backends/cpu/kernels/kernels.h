// The CPU back end's SIMD kernels, as one table of functions for each instruction set: matmul, flash attention, the KV
// write, recurrent states and element-wise ops.
//
// The kernels are batch invariant. One vector lane owns one output and adds its terms in a fixed order, so a row's
// result has the same bits whichever other rows share the call.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "formats/block_type.h"
#include "plan/cache_type.h"
#include "plan/plan.h"
#include "plan/step_batch.h"

namespace samovar {

constexpr size_t kWidestVector = 16;  // in floats; sizes are padded to this on every instruction set
constexpr size_t kGroup = 32;         // quantized numbers that share a scale

// ---- Matmul ----
//
// Weights are packed into panels and strips, which ../panels.h describes. The activations ("inputs") have a row for
// each token. A quantized number is stored as a small integer, its code, and a scale.

constexpr size_t kChunkColumns = 256;  // columns that a matmul processes at a time (cache blocking along K)

// The format of the activations that a weight type is multiplied with. Float weights take floats. Quantized weights
// take quantized activations: int8 codes, with a scale for each kGroup. One scale for a K-quant's whole block would
// make prefill 4% faster, but one outlier would then cost 255 other activations their precision.
struct InputFormat {
  bool floats = false;
  size_t sub_block_size = kGroup;  // columns whose weights share a scale
  int zero_point = 0;              // the weight code that stands for 0
  bool wide_sums = false;          // a sub-block's dot product may not fit 16 bits
  // If a byte holds several consecutive weights, a shift and a mask extract weights that are this many columns apart.
  // The activations are permuted to match.
  size_t weights_in_byte = 1;
  bool has_shorts = false;  // the chunks are WidenedChunk
  bool is_int16 = false;    // the chunks are Int16Chunk
  bool operator==(const InputFormat&) const = default;
};

// One chunk of one row of activations, as floats.
struct alignas(64) FloatChunk {
  float values[kChunkColumns];
};

// One chunk of one row of activations, quantized.
struct alignas(64) QuantizedChunk {
  int8_t codes[kChunkColumns];
  uint32_t zero_corrections[kChunkColumns / 16];  // [sub-block]: its sum's initial value, which cancels the zero point
  float scales[kChunkColumns / kGroup];
  float sums[kChunkColumns / 16];  // [sub-block]: the sum of its codes, times their scale
};

// The same with a copy of the codes as int16, for a GEMM that multiplies those faster than whole bytes. Each four codes
// are in the order 0, 2, 1, 3.
struct WidenedChunk : QuantizedChunk {
  int16_t shorts[kChunkColumns];
};

// One chunk of one row of activations, as 16-bit codes with one scale.
struct alignas(64) Int16Chunk {
  int16_t codes[kChunkColumns];
  float scale;
};

// Two vectors of int16 codes up to this length have a dot product below 2^31, with room for rounding.
constexpr float kLongestVector = 46000;
constexpr float kLargestShort = 32767;

constexpr size_t chunk_bytes(const InputFormat& format) {
  if (format.floats) return sizeof(FloatChunk);
  if (format.is_int16) return sizeof(Int16Chunk);
  return format.has_shorts ? sizeof(WidenedChunk) : sizeof(QuantizedChunk);
}

// A matmul's activations, as [chunk][row].
struct MatmulInput {
  std::byte* chunks;
  size_t columns;
  size_t row_count;
};

// One panel of a packed weight matrix. See ../panels.h.
struct Panel {
  std::byte* first_strip;
  size_t strip_stride;
  // The matrix's TileScales, as [column of tiles][row of the panel], or null. Only float types have more than one
  // column of tiles.
  const float* scales = nullptr;
  size_t tile_columns = SIZE_MAX;
};

// What a kernel's inner loop multiplies, which decides its peak rate: f32, int16, 8-bit weight codes, or narrower ones.
enum class OperandType { floats, shorts, whole_bytes, small_codes };

// The kernels for one weight type.
struct MatmulKernels {
  OperandType operand_type;
  InputFormat input_format;
  // Converts one row of activations to `input_format`, and writes it to `input`.
  void (*prepare_input)(const float* values, const MatmulInput& input, size_t row);
  // Multiplies the panel with `count` rows of `input` from `first_row` on: a GEMV for one row, and a GEMM for more.
  // `totals` is [count][panel_rows].
  void (*matmul)(Panel panel, const MatmulInput& input, size_t first_row, size_t count, float* totals);
};

// An input of the epilogue: the totals from matmul(), and the panel's part of the bias, if there is one.
struct PanelTotals {
  const float* totals = nullptr;
  const float* bias = nullptr;
};

// Where the epilogue writes: row i of `count` goes to first + rows[i] * stride.
struct PanelOutput {
  float* first;
  size_t stride;
  const uint32_t* rows;
  size_t count;
};

// ---- Attention and the KV write ----
//
// A head page is one KV head's keys, or its values, in one page of the KV cache. A query is one query head of one
// token. Flash attention works through the context in segments: ranges of kSegmentSlots slots at fixed positions. For
// each segment it calls score_keys(), softmax() and sum_values(), and then merge() combines the segments by online
// softmax.

constexpr size_t kSegmentPages = 4;
constexpr size_t kSegmentSlots = kSegmentPages * kPageTokens;
constexpr size_t kScoreStride = kSegmentSlots + kWidestVector;  // not a power of two, to avoid L1 conflict misses
constexpr size_t kMaxQueries = 48;                              // in one call
constexpr size_t kNeverWiden = kMaxQueries + 1;

struct SlotRange {
  size_t begin = 0;
  size_t end = 0;
  bool operator==(const SlotRange&) const = default;
};

// A read of one segment's keys, or its values, by several queries. Slots count from the segment's start.
struct SegmentRead {
  const std::byte* const* head_pages;  // [kSegmentPages]; only the pages in `span` are read
  size_t head_size;
  SlotRange span;           // covers all of `ranges`
  const SlotRange* ranges;  // [query]: the mask, as the range of visible slots; never empty
  size_t query_count;
  // Scratch of widened_bytes(), for many queries (prefill): each head page is widened into it once, to f32 or int16.
  // Null for a few queries (decode), which convert the stored numbers in registers.
  std::byte* widened;
  const std::byte* const* next;  // [kSegmentPages]: the head pages to prefetch for the next read
};

// A query's online softmax state over some slots. In memory it is followed by padded_head() floats: the sum of the
// slots' values, each times 2^(score - max_score). Scores are multiplied by log2(e), so that powers of 2 replace exp().
struct alignas(64) PartialSoftmax {
  float max_score;
  float exp_sum;  // the sum of 2^(score - max_score): the softmax's denominator
};

// The floats in a prepared query, and likewise in the value sums after a PartialSoftmax.
constexpr size_t padded_head(size_t size) { return (size + kGroup - 1) / kGroup * kGroup; }
constexpr size_t query_stride(size_t size) { return padded_head(size) + kWidestVector; }  // as for kScoreStride
constexpr size_t partial_bytes(size_t size) { return sizeof(PartialSoftmax) + padded_head(size) * sizeof(float); }

// Enough for a head page as f32, or for kGroup dimensions of a whole segment as int16, with their scales.
constexpr size_t widened_bytes(size_t size) {
  return std::max(kPageTokens * padded_head(size) * sizeof(float), kSegmentSlots * (kGroup + 1) * sizeof(int16_t));
}

// The kernels for one KV cache type.
struct KvCacheKernels {
  size_t (*head_page_bytes)(size_t head_size);
  // The KV write: converts one head's key or value to the cache's type, and stores it in a slot of the head page. Two
  // threads may write to one head page at once only if their slots are in different groups of kGroup.
  void (*write_key)(const float* key, const KvCacheSide& side, std::byte* head_page, size_t slot);
  void (*write_value)(const float* value, const KvCacheSide& side, std::byte* head_page, size_t slot);
  // Converts a query for score_keys(). Returns the factor that turns its scores into true dot products.
  float (*prepare_query)(const float* query, const KvCacheSide& keys, float* prepared);
  // Q * K: fills scores[query][kScoreStride] from prepared[query][query_stride()]. Masked slots get arbitrary scores.
  void (*score_keys)(const SegmentRead& keys, const float* prepared, float* scores);
  // P * V: sets the value sums of partials[query] from weights[query][kScoreStride].
  void (*sum_values)(const SegmentRead& values, const float* weights, std::byte* partials);
  // Divides the value sums by the softmax's denominator, and undoes any scaling or rotation of the KV write.
  void (*finalize)(PartialSoftmax& total, const KvCacheSide& values, float* out);
  // For MLA, where the stored keys are also the values. Transposes a head page of keys into the f32 matrix
  // values[slot][padded head]. Sums of these values still need the finalize() of the keys' type.
  void (*keys_as_values)(const std::byte* head_page, size_t head_size, float* values);
  size_t widen_from;  // the batch-size switch: from this many queries on, widening is faster
  OperandType operand_type;
};

// ---- Recurrent states ----
//
// A state is cut into tiles that fit the L1 cache. Each tile is updated independently of the others.

constexpr size_t kTileChannels = 256;  // a convolution's tile is [tap count - 1][kTileChannels]
constexpr size_t kTileValues = 32;     // a recurrence's tile is [key_size][kTileValues], of one head

// A view of a matrix whose rows are `stride` numbers apart.
template <class Number>
struct Strided {
  Number* first = nullptr;
  size_t stride = 0;

  Number* operator[](size_t row) const { return first + row * stride; }
  Strided from(size_t row, size_t column = 0) const { return {first + row * stride + column, stride}; }
};

// The arguments for one tile of ops::Convolve. The kernel may read and write up to a whole vector beyond `channels`.
struct ConvolutionTile {
  Strided<const float> taps;  // [tap][channel]
  const float* bias;          // may be null
  size_t tap_count;
  size_t channels;
  Strided<const float> in;
  Strided<float> out;
};

// The arguments for one tile of ops::Recur. The matrices have a row for each token.
struct RecurrenceTile {
  size_t key_size;
  size_t value_count;
  bool is_delta_rule;  // Gated DeltaNet; otherwise Mamba-2
  float skip;
  Strided<const float> queries;
  Strided<const float> keys;
  Strided<const float> values;
  Strided<const float> gates;  // [token][2]: the state's decay, and the factor of its update
  Strided<float> out;
};

// ---- The table ----

struct NormWeights {
  const float* gain;  // may be null
  const float* bias;  // may be null
  size_t size;
  float epsilon;
  float factor;
  bool centred;  // LayerNorm; otherwise RMSNorm
};

// The element-wise functions, normalize() and rope() may work in place.
struct Kernels {
  std::string_view name;
  size_t strip_rows;
  size_t panel_rows;

  MatmulKernels (*for_weights)(BlockType type);
  // A faster GEMM for f16 or bf16 weights without scales, which rounds to 16 bits. Empty where none would be faster.
  std::optional<MatmulKernels> (*in_int16)(BlockType type);
  // The matmul's epilogue: out = activation(main + bias) * (multiplier + bias). Without multiplier.totals, the second
  // factor is left out.
  void (*epilogue)(PanelTotals main, Activation activation, float limit, PanelTotals multiplier,
                   const PanelOutput& out);

  KvCacheKernels (*for_cache)(CacheType type);
  // Masks one segment's scores, multiplies them by score_scales[query], and replaces them with 2^(score - max_score),
  // which is 0 for a masked slot. Sets max_score and exp_sum of partials[query].
  void (*softmax)(const SegmentRead& values, const float* score_scales, float* scores, std::byte* partials);
  // The online softmax step: adds `next` to `total`, rescaling whichever has the smaller maximum.
  void (*merge)(PartialSoftmax& total, const PartialSoftmax& next, size_t head_size);

  void (*convolve)(const ConvolutionTile& tile, size_t row_count, float* state);
  void (*recur)(const RecurrenceTile& tile, size_t row_count, float* state);

  void (*add)(const float* left, const float* right, size_t size, float* out);
  void (*add_scaled)(const float* values, float scale, size_t size, float* sum);
  void (*scale)(const float* values, float factor, size_t size, float* out);
  void (*gate)(const float* gates, Activation activation, const float* values, size_t size, float* out);
  void (*normalize)(const float* values, const NormWeights& weights, float* out);
  // `angles` holds `pairs` cosines and then as many sines.
  void (*rope)(const float* head, const float* angles, size_t pairs, float* out);

  // For measuring the roofline: loops that only read `size` bytes, or only do `count` multiplications.
  void (*read_memory)(const std::byte* bytes, size_t size);
  void (*multiply_at_peak)(OperandType operand_type, size_t count);
};

// The kernels of each instruction set that this CPU can run, fastest first.
std::span<const Kernels> usable_kernels();

// The fastest set, or the one that the environment variable SAMOVAR_ISA names.
const Kernels& chosen_kernels();

}  // namespace samovar
