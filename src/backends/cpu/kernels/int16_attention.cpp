// Flash attention kernels and the KV write for the default cache of 16 bits a number, which users know as f16.
//
// The CPU stores each head's key or value as int16 codes with one scale. That is as precise as half floats, needs no
// conversion when it is read, and one instruction multiplies twice as many numbers. Sums are exact in 32 bits:
//   Q * K  A key and a query are scaled to a length of at most kLongestVector, and so their product is below 2^31.
//   P * V  Values have kLargestValue as their largest code, which leaves the other bits to the softmax weights.
//
// A head page is the slots' scales in bf16, and then a matrix over whose rows attention sums. For keys, a row is a
// dimension and a column is a slot; for values it is the reverse. A 32-bit word holds a pair of rows, and the words are
// [block of kBlockColumns columns][pair][column], so that a register tile reads them in order.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/softmax_weights.h"

#define FOR_TILE \
  UNROLLED for (size_t query = 0; query < kQueries; ++query) UNROLLED for (size_t v = 0; v < kVectors; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {
namespace int16 {

constexpr int kLargestValue = 8191;
constexpr size_t kBlockColumns = kWidestVector;
constexpr size_t kTileVectors = 2;
constexpr size_t kStepPairs = 8;  // in one unrolled step of the microkernel
constexpr size_t kSlotPairs = kPageTokens / 2;
constexpr size_t kScaleBytes = kPageTokens * sizeof(BF16::Bits);

constexpr size_t word_offset(size_t pair_count, size_t pair, size_t column) {
  return kScaleBytes +
         ((column / kBlockColumns * pair_count + pair) * kBlockColumns + column % kBlockColumns) * sizeof(uint32_t);
}

size_t head_page_bytes(size_t head_size) {
  return kScaleBytes + kPageTokens * stored_head(head_size) * sizeof(int16_t);
}

Floats slot_scales(const std::byte* head_page, size_t slot) {
  return BF16::read(head_page + slot * sizeof(BF16::Bits));
}

// The scales come first, and are read early.
PagePrefetcher prefetch_scales(const SegmentRead& read) {
  PagePrefetcher next{read.next};
  next.advance<kSegmentPages * kScaleBytes>();
  return next;
}

// The microkernel: sums[query][column] += left[query][row] * codes[row][column], over a head page's `pairs` of rows.
// The first tile of queries prefetches for all.
template <size_t kQueries, size_t kVectors>
void add_rows(Ints (&sums)[kQueries][kVectors], PerQuery<const int16_t> left, const std::byte* head_page,
              size_t pair_count, SlotRange pairs, size_t column, PagePrefetcher& next, size_t first_query) {
  const std::byte* block = head_page + word_offset(pair_count, 0, column);
  for (size_t step = pairs.begin; step < pairs.end; step += kStepPairs) {
    if (first_query == 0) next.advance<kStepPairs * kVectors * sizeof(Shorts)>();
    UNROLLED for (size_t i = 0; i < kStepPairs; ++i) {
      Shorts codes[kVectors];
      UNROLLED for (size_t v = 0; v < kVectors; ++v) {
        codes[v] = load<Shorts>(block + word_offset(pair_count, step + i, v * kLanes) - kScaleBytes);
        pin_register(codes[v]);
      }
      FOR_TILE {
        sums[query][v] = add_pair_products(sums[query][v], codes[v], broadcast<Shorts>(left[query] + 2 * (step + i)));
        pin_register(sums[query][v]);
      }
    }
  }
}

[[gnu::flatten]] void score_keys(const SegmentRead& keys, const float* prepared, float* scores) {
  constexpr size_t kVectors = kTileVectors;
  const PerQuery<const int16_t> queries = int16_queries(prepared, keys.head_size);
  const size_t pair_count = stored_head(keys.head_size) / 2;
  PagePrefetcher next = prefetch_scales(keys);
  for_each_part_of_keys(keys, [&](SlotRange slots) {
    for_each_tile<kTileQueries>(keys.query_count, [&](auto count, size_t first) {
      constexpr size_t kQueries = count;
      NOT_UNROLLED for (size_t slot = slots.begin; slot < slots.end; slot += kVectors * kLanes) {
        const std::byte* head_page = keys.head_pages[slot / kPageTokens];
        Ints sums[kQueries][kVectors] = {};
        add_rows(sums, queries.from(first), head_page, pair_count, {0, pair_count}, slot % kPageTokens, next, first);
        Floats scales[kVectors];
        UNROLLED for (size_t v = 0; v < kVectors; ++v) {
          scales[v] = slot_scales(head_page, slot % kPageTokens + v * kLanes);
        }
        FOR_TILE store(scores + (first + query) * kScoreStride + slot + v * kLanes,
                       to_floats(sums[query][v]) * scales[v]);
      }
    });
  });
}

template <size_t kQueries, size_t kVectors>
void sum_columns(const SegmentRead& values, const SoftmaxWeights<kLargestValue>& weights, size_t column,
                 PerQuery<float> out, PagePrefetcher& next, size_t first_query) {
  const SlotRange span = whole_groups(values.span);
  const SlotRange pages = blocks_touched(span, kPageTokens);
  Ints sums[kQueries][kVectors] = {};
  for (size_t page = pages.begin; page < pages.end; ++page) {
    const SlotRange slots = within_page(span, page);
    add_rows(sums, weights.from(page * kPageTokens), values.head_pages[page], kSlotPairs,
             {slots.begin / 2, slots.end / 2}, column, next, first_query);
  }
  FOR_TILE store(out[first_query + query] + column + v * kLanes,
                 to_floats(sums[query][v]) * weights.weight_scale(query));
}

[[gnu::flatten]] void sum_values(const SegmentRead& values, const float* weights, std::byte* partials) {
  const PerQuery<float> out = all_sums(partials, values.head_size);
  const size_t width = stored_head(values.head_size);
  SoftmaxWeights<kLargestValue> quantized(values);
  PagePrefetcher next = prefetch_scales(values);
  for_each_tile<kTileQueries>(values.query_count, [&](auto count, size_t first) {
    quantized.quantize(weights, first, count, [&](size_t slot) {
      return slot_scales(values.head_pages[slot / kPageTokens], slot % kPageTokens);
    });
    size_t column = 0;
    for (; column + kTileVectors * kLanes <= width; column += kTileVectors * kLanes)
      sum_columns<count, kTileVectors>(values, quantized, column, out, next, first);
    if (kTileVectors * kLanes > kBlockColumns && column < width)
      sum_columns<count, 1>(values, quantized, column, out, next, first);
  });
  for (size_t query = 0; query < values.query_count; ++query)
    std::fill(out[query] + width, out[query] + padded_head(width), 0.F);
}

// A head as int16 codes, padded with zeros.
struct QuantizedHead {
  alignas(kLineBytes) int16_t codes[kMaxHeadDim];
  float scale;

  // The codes stay within `largest_code`, and their length within kLongestVector if `limits_length`.
  QuantizedHead(const float* head, size_t size, float largest_code, bool limits_length) {
    Ints bits = Ints(splat(1e-15F));
    Floats squares{};
    for (size_t i = 0; i < size; i += kLanes) {
      const Floats x = load_up_to(head + i, size - i);
      bits = max_of(bits, magnitude_bits(x));
      squares = multiply_add(x, x, squares);
    }
    const float by_length = limits_length ? __builtin_sqrtf(sum_of_lanes(squares)[0]) / kLongestVector : 0;
    const float least = std::max(Floats(largest_lane(bits))[0] / largest_code, by_length);  // keeps a NaN
    BF16::Bits rounded_up[kLanes];
    BF16::write(rounded_up, splat(least * (1 + 0x1p-7F)));
    scale = BF16::read(rounded_up)[0];
    for (size_t i = 0; i < stored_head(size); i += kLanes)
      store_shorts(codes + i, i < size ? round_to_ints(load_up_to(head + i, size - i) * (1 / scale)) : Ints{});
  }

  void write_scale(std::byte* head_page, size_t slot) const {
    store(head_page + slot * sizeof(BF16::Bits), static_cast<BF16::Bits>(load<uint32_t>(&scale) >> 16));
  }
};

void write_key(const float* key, const KvCacheSide& side, std::byte* head_page, size_t slot) {
  const QuantizedHead head(key, side.size, kLargestShort, true);
  head.write_scale(head_page, slot);
  const size_t pair_count = stored_head(side.size) / 2;
  for (size_t pair = 0; pair < pair_count; ++pair)
    store(head_page + word_offset(pair_count, pair, slot), load<uint32_t>(head.codes + 2 * pair));
}

void write_value(const float* value, const KvCacheSide& side, std::byte* head_page, size_t slot) {
  const QuantizedHead head(value, side.size, kLargestValue, false);
  head.write_scale(head_page, slot);
  const size_t shift = slot % 2 * 16;
  for (size_t column = 0; column < stored_head(side.size); column += kLanes) {
    std::byte* words = head_page + word_offset(kSlotPairs, slot / 2, column);
    store(words, (load<Words>(words) & 0xFFFF0000U >> shift) | load_halves(head.codes + column) << shift);
  }
}

float prepare_query(const float* query, const KvCacheSide& keys, float* prepared) {
  const QuantizedHead head(query, keys.size, kLargestShort, true);
  std::memcpy(prepared, head.codes, stored_head(keys.size) * sizeof(int16_t));
  return head.scale;
}

void finalize(PartialSoftmax& total, const KvCacheSide& values, float* out) {
  scale(sums_of(total), 1 / total.exp_sum, values.size, out);
}

[[gnu::flatten]] void keys_as_values(const std::byte* head_page, size_t head_size, float* values) {
  const size_t width = stored_head(head_size);
  transpose_keys(head_size, values, [&](size_t dimension, size_t slot) {
    if (dimension >= width) return Floats{};
    const auto pairs = load<Words>(head_page + word_offset(width / 2, dimension / 2, slot));
    return to_floats(Ints(dimension % 2 == 0 ? pairs << 16 : pairs) >> 16) * slot_scales(head_page, slot);
  });
}

}  // namespace int16
}  // namespace

KvCacheKernels int16_cache_kernels() {
  return {int16::head_page_bytes, int16::write_key, int16::write_value,    int16::prepare_query, int16::score_keys,
          int16::sum_values,      int16::finalize,  int16::keys_as_values, kNeverWiden,          OperandType::shorts};
}

}  // namespace samovar::SAMOVAR_ISA

#undef FOR_TILE
