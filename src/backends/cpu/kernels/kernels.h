// The CPU's arithmetic, as one table of functions for each instruction set.
//
// In every kernel one vector lane owns one output and adds its terms in a fixed order. How many rows a call gets, and
// which, therefore changes no bit of any row's result.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "formats/block_type.h"
#include "plan/cache_type.h"
#include "plan/plan.h"
#include "plan/step_batch.h"

namespace samovar {

constexpr size_t kWidestVector = 16;  // floats; what sizes are padded to, whatever the instruction set
constexpr size_t kGroup = 32;         // numbers that share a scale

// ---- Matrix products ----

constexpr size_t kChunk = 256;  // columns that a product works through at a time

// How a weight type wants the rows that it multiplies. Codes have 8 bits and a scale for each group. One scale for a
// K-quant's whole block would make prompts 4% faster, but a single large input would then coarsen 255 others.
struct InputForm {
  bool floats = false;
  size_t run = kGroup;     // columns that the weights give one scale
  int zero = 0;            // the weights' code for 0
  bool wide_sums = false;  // a run's products may not fit 16 bits
  // Where a byte holds this many consecutive weights, a shift and a mask take weights that lie so far apart. The
  // inputs are then put in that order.
  size_t weights_in_byte = 1;
  bool operator==(const InputForm&) const = default;
};

// One row's share of a chunk.
struct alignas(64) FloatChunk {
  float values[kChunk];
};

struct alignas(64) CodeChunk {
  int8_t codes[kChunk];
  uint32_t starts[kChunk / 16];  // for each run: where a sum starts, so that the weights' zero cancels
  float scales[kChunk / kGroup];
  float sums[kChunk / 16];  // of each run's codes, times its scale
};

// Prepared rows, as [chunk][row].
struct ProductInput {
  std::byte* chunks;
  size_t columns;
  size_t row_count;
};

// See panels.h.
struct Panel {
  std::byte* first_strip;
  size_t strip_stride;
  const float* scales = nullptr;  // [tile of columns][row], if the matrix has any. Only floats have several tiles.
  size_t tile_columns = SIZE_MAX;
};

enum class Operands { floats, shorts, whole_bytes, small_codes };

struct WeightKernels {
  Operands operands;
  InputForm form;
  void (*prepare)(const float* values, const ProductInput& input, size_t row);
  // totals[row - first_row][row of the panel] = panel * input, for `count` rows.
  void (*multiply)(Panel panel, const ProductInput& input, size_t first_row, size_t count, float* totals);
};

// A panel's totals, and the part of a bias that belongs to them, if there is one.
struct PanelTotals {
  const float* totals = nullptr;
  const float* bias = nullptr;
};

// Row i goes to first + rows[i] * stride.
struct PanelOutput {
  float* first;
  size_t stride;
  const uint32_t* rows;
  size_t count;
};

// ---- Attention ----
//
// A sheet is one head's keys, or its values, in one page. A segment is a fixed range of slots whose softmax is taken
// in one piece. A query is one head of one token.

constexpr size_t kSegmentPages = 4;
constexpr size_t kSegmentSlots = kSegmentPages * kPageTokens;
constexpr size_t kScoreStride = kSegmentSlots + kWidestVector;  // not a power of two, so as to spread over cache sets
constexpr size_t kMostQueries = 48;                             // of one call
constexpr size_t kNeverWiden = kMostQueries + 1;

struct SlotRange {
  size_t begin = 0;
  size_t end = 0;
  bool operator==(const SlotRange&) const = default;
};

// Some queries' reading of one side of a segment. Slots count from the segment's start.
struct SegmentRead {
  const std::byte* const* sheets;  // for each page in `span`
  size_t head_size;
  SlotRange span;           // covers all ranges
  const SlotRange* ranges;  // what each query sees; none is empty
  size_t query_count;
  std::byte* widened;  // widened_bytes() of room, to widen each sheet once; null to read sheets as they are stored
  const std::byte* const* next;  // the kSegmentPages sheets that are read after these
};

// A query's softmax over some slots. It is followed by the weighted sum of their values.
struct alignas(64) Partial {
  float largest;  // score, in units of log 2
  float weight;   // the sum of 2^(score - largest)
};

// Heads, prepared queries and the sums behind a Partial take this many floats.
constexpr size_t padded_head(size_t size) { return (size + kGroup - 1) / kGroup * kGroup; }
constexpr size_t partial_bytes(size_t size) { return sizeof(Partial) + padded_head(size) * sizeof(float); }

// A sheet of floats, or one group of dimensions of a whole segment in 16 bits.
constexpr size_t widened_bytes(size_t size) {
  return std::max(kPageTokens * padded_head(size) * sizeof(float), kSegmentSlots * kGroup * sizeof(int16_t));
}

struct CacheKernels {
  size_t (*sheet_bytes)(size_t head_size);
  // Two threads may write to one sheet at once only if their slots are in different groups of kGroup.
  void (*write_key)(const float* key, const KvCacheSide& side, std::byte* sheet, size_t slot);
  void (*write_value)(const float* value, const KvCacheSide& side, std::byte* sheet, size_t slot);
  // Returns what turns the query's scores into true dot products.
  float (*prepare_query)(const float* query, const KvCacheSide& keys, float* prepared);
  // scores[query][slot]. Slots outside a query's range get any value.
  void (*score)(const SegmentRead& keys, const float* prepared, float* scores);
  // Sets the sums behind each query's partial.
  void (*mix)(const SegmentRead& values, const float* weights, std::byte* partials);
  void (*conclude)(Partial& total, const KvCacheSide& values, float* out);
  // For a latent: a sheet of keys as an f32 sheet of values, of a padded head. This type's `conclude` fits their sums.
  void (*keys_as_values)(const std::byte* sheet, size_t head_size, float* values);
  size_t widen_from;  // this many queries or more are faster on widened sheets
};

// ---- Recurrent states ----
//
// A state is a number of tiles, each of which takes in tokens without regard to the others.

constexpr size_t kTileChannels = 256;  // of a convolution: [tap][channel]
constexpr size_t kTileValues = 32;     // of a head of a recurrence: [dimension of the key][dimension of the value]

// A row for each token.
template <class Number>
struct Strided {
  Number* first = nullptr;
  size_t stride = 0;

  Number* operator[](size_t row) const { return first + row * stride; }
  Strided from(size_t row, size_t column = 0) const { return {first + row * stride + column, stride}; }
};

// It may read and write up to a whole vector beyond `channels`.
struct ConvolutionTile {
  Strided<const float> taps;  // [tap][channel]
  const float* bias;          // may be null
  size_t tap_count;
  size_t channels;
  Strided<const float> in;
  Strided<float> out;
};

struct RecurrenceTile {
  size_t key_size;
  size_t value_count;
  bool corrects;  // the delta rule
  float skip;
  Strided<const float> queries;
  Strided<const float> keys;
  Strided<const float> values;
  Strided<const float> factors;  // two: what is kept of the state, and what is written of the value
  Strided<float> out;
};

// ---- The table ----

struct NormWeights {
  const float* gain;  // may be null
  const float* bias;  // may be null
  size_t size;
  float epsilon;
  float factor;
  bool centred;
};

// Functions that take and give rows may work in place.
struct Kernels {
  std::string_view name;
  size_t strip_rows;
  size_t panel_rows;

  WeightKernels (*for_weights)(BlockType type);
  // out = activation(main) * factor. `factor` may have no totals.
  void (*finish_panel)(PanelTotals main, Activation activation, float limit, PanelTotals factor,
                       const PanelOutput& out);

  CacheKernels (*for_cache)(CacheType type);
  // Turns each query's scores, times its unit, into weights, which are 0 outside its range. Sets the partials' heads.
  void (*softmax)(const SegmentRead& values, const float* units, float* scores, std::byte* partials);
  void (*merge)(Partial& total, const Partial& next, size_t head_size);

  void (*convolve)(const ConvolutionTile& tile, size_t row_count, float* state);
  void (*recur)(const RecurrenceTile& tile, size_t row_count, float* state);

  void (*add)(const float* left, const float* right, size_t size, float* out);
  void (*add_scaled)(const float* values, float scale, size_t size, float* sum);
  void (*scale)(const float* values, float factor, size_t size, float* out);
  void (*gate)(const float* gates, Activation activation, const float* values, size_t size, float* out);
  void (*normalize)(const float* values, const NormWeights& weights, float* out);
  // `angles` holds `pairs` cosines and then as many sines.
  void (*rotate)(const float* head, const float* angles, size_t pairs, float* out);

  // For measuring ceilings: the least that reading takes, and the least that so many multiplications take.
  void (*read_memory)(const std::byte* bytes, size_t size);
  void (*multiply_in_vain)(Operands operands, size_t count);
};

// The sets that this CPU can run, fastest first.
std::span<const Kernels> usable_kernels();

// The fastest set, or the one that the environment variable SAMOVAR_ISA names.
const Kernels& chosen_kernels();

}  // namespace samovar
