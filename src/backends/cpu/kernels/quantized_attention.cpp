// Flash attention kernels and the KV write for q8_0, q5_0 and q4_0 caches. quantized_pages.h has the page layout.
//
// Queries and softmax weights are quantized to int16. That adds almost no error to the cache's own, and doubles the
// multiplications that one instruction does.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/hadamard.h"
#include "backends/cpu/kernels/quantized_pages.h"
#include "backends/cpu/kernels/segments.h"

#define FOR_TILE \
  UNROLLED for (size_t query = 0; query < kQueries; ++query) UNROLLED for (size_t v = 0; v < kVectors; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kVectors = 2;  // across a register tile
constexpr size_t kTileColumns = kVectors * kLanes;
constexpr float kLargestShort = 32767;

// A square's codes, unpacked to int16.
struct WidenedCodes {
  uint32_t pairs[kPairs][kGroup];
  Shorts read(size_t pair, size_t column) const { return load<Shorts>(&pairs[pair][column]); }
};

// The bytes that one column of a square reads from the KV cache, which set the pace of prefetching.
template <class Source>
constexpr size_t kColumnBytes = 0;
template <size_t kBits>
constexpr size_t kColumnBytes<Codes<kBits>> = sizeof(Square<kBits>) / kGroup;

template <size_t kBits>
[[gnu::flatten]] const WidenedCodes& widen(const Codes<kBits>& codes, WidenedCodes& widened, PagePrefetcher next) {
  UNROLLED for (size_t pair = 0; pair < kPairs; ++pair) {
    next.fetch<sizeof(Square<kBits>) / kPairs>(pair);
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store(&widened.pairs[pair][i], codes.read(pair, i));
  }
  return widened;
}

// The microkernel: sums[query][column] += left[query][row] * codes[row][column], over all rows of a square. It cannot
// overflow: a whole segment's sum has at most 8 + 7 + 15 bits (slots, code, weight).
template <size_t kQueries, class Source>
void add_square(Ints (&sums)[kQueries][kVectors], PerQuery<const int16_t> left, const Source& codes, size_t column,
                PagePrefetcher next) {
  UNROLLED for (size_t pair = 0; pair < kPairs; ++pair) {
    next.fetch<kTileColumns * kColumnBytes<Source> / kPairs>(pair);
    Shorts wide[kVectors];
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = codes.read(pair, column + v * kLanes),
                                                   pin_register(wide[v]);
    FOR_TILE {
      sums[query][v] = add_pair_products(sums[query][v], wide[v], broadcast<Shorts>(left[query] + 2 * pair));
      pin_register(sums[query][v]);
    }
  }
}

template <size_t kBits>
const Square<kBits>& square_of(const SegmentRead& read, size_t slot, size_t dimension) {
  return *square_at<kBits>(read.head_pages[slot / kPageTokens], read.head_size, slot % kPageTokens, dimension);
}

// The arguments for Q * K on one square of keys.
struct Scoring {
  PerQuery<const int16_t> queries;
  size_t query_count;
  const uint16_t* scales;
  PerQuery<float> out;
  bool accumulates;
};

template <class Source>
[[gnu::flatten, gnu::noinline]] void score_square(const Source& codes, const Scoring scoring, PagePrefetcher next) {
  for_each_tile<kTileQueries>(scoring.query_count, [&](auto queries, size_t first) {
    constexpr size_t kQueries = queries;
    NOT_UNROLLED for (size_t column = 0; column < kGroup; column += kTileColumns) {
      Ints sums[kQueries][kVectors] = {};
      add_square(sums, scoring.queries.from(first), codes, column, next.after(column * kColumnBytes<Source>));
      const PerQuery<float> out = scoring.out.from(first, column);
      Floats scales[kVectors];
      UNROLLED for (size_t v = 0; v < kVectors; ++v) scales[v] = load_f16(scoring.scales + column + v * kLanes);
      if (scoring.accumulates) {
        FOR_TILE store(out[query] + v * kLanes,
                       multiply_add(to_floats(sums[query][v]), scales[v], load(out[query] + v * kLanes)));
      } else {
        FOR_TILE store(out[query] + v * kLanes, to_floats(sums[query][v]) * scales[v]);
      }
    }
  });
}

template <size_t kBits>
void score_keys(const SegmentRead& keys, const float* prepared, float* scores) {
  const size_t size = padded_head(keys.head_size);
  const PerQuery<const int16_t> queries{reinterpret_cast<const int16_t*>(prepared), 2 * size};
  const SlotRange span = whole_groups(keys.span);
  PagePrefetcher next{keys.next};
  for (size_t slot = span.begin; slot < span.end; slot += kGroup) {
    for (size_t dimension = 0; dimension < size; dimension += kGroup) {
      const Square<kBits>& square = square_of<kBits>(keys, slot, dimension);
      const Scoring scoring{
          queries.from(0, dimension), keys.query_count, square.scales, {scores + slot, kScoreStride}, dimension > 0};
      if (keys.widened == nullptr) {
        score_square(square.codes, scoring, next);
      } else {
        score_square(widen(square.codes, *reinterpret_cast<WidenedCodes*>(keys.widened), next), scoring, next);
      }
      next = next.after(sizeof square);
    }
  }
}

// Quantizes number(i), for each vector in `range`, to int16. Returns the scale.
template <class Number>
float quantize_to_int16(SlotRange range, Number number, int16_t* out) {
  Ints bits = Ints(splat(1e-30F));
  for (size_t i = range.begin; i < range.end; i += 2 * kLanes) {
    bits = max_of(bits, max_of(magnitude_bits(number(i)), magnitude_bits(number(i + kLanes))));
  }
  const auto largest = Floats(largest_lane(bits));
  const Floats factor = kLargestShort / largest;
  for (size_t i = range.begin; i < range.end; i += 2 * kLanes) {
    store_shorts(out + i, round_to_ints(number(i) * factor), round_to_ints(number(i + kLanes) * factor));
  }
  return largest[0] * (1 / kLargestShort);
}

// kGroup dimensions of a segment's values: a square for each group of slots in the span.
template <class Source>
struct ValueSquares {
  const Source* codes[kSegmentSlots / kGroup];
  const uint16_t* const* scales;
};

// The int16 softmax weights of a tile of queries, for one group of dimensions. Each slot's values have their own scale,
// so that scale is folded into the slot's weight before the weight is quantized.
class ScaledWeights {
 public:
  ScaledWeights(const SegmentRead& values, const uint16_t* const* scales)
      : ranges_(values.ranges), scales_(scales), span_(whole_groups(values.span)) {}

  [[gnu::flatten, gnu::noinline]] void quantize(const float* weights, size_t first_query, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      if (ranges_[first_query + i] != visible_) read_slot_scales(ranges_[first_query + i]);
      const float* row = weights + (first_query + i) * kScoreStride;
      const auto scaled = [&](size_t slot) { return load(row + slot) * load(slot_scales_ + slot); };
      weight_scales_[i] = quantize_to_int16(span_, scaled, quantized_[i]);
    }
  }

  PerQuery<const int16_t> from(size_t slot) const { return {quantized_[0] + slot, kSegmentSlots}; }
  float weight_scale(size_t query) const { return weight_scales_[query]; }

 private:
  // Masked slots get a scale of 0. Their stored scale may be a NaN, and 0 * NaN is NaN.
  void read_slot_scales(SlotRange visible) {
    visible_ = visible;
    for (size_t slot = span_.begin; slot < span_.end; slot += kLanes) {
      store(slot_scales_ + slot, load_f16(scales_[slot / kGroup] + slot % kGroup));
    }
    for (size_t slot = span_.begin; slot < visible.begin; ++slot) slot_scales_[slot] = 0;
    for (size_t slot = visible.end; slot < span_.end; ++slot) slot_scales_[slot] = 0;
  }

  alignas(kLineBytes) float slot_scales_[kSegmentSlots];
  alignas(kLineBytes) int16_t quantized_[kTileQueries][kSegmentSlots];
  float weight_scales_[kTileQueries];
  const SlotRange* ranges_;
  const uint16_t* const* scales_;
  SlotRange span_;
  SlotRange visible_;  // the mask that slot_scales_ was read with
};

template <class Source>
[[gnu::flatten, gnu::noinline]] void sum_value_squares(const SegmentRead& values, const ValueSquares<Source>& squares,
                                                       const float* weights, PerQuery<float> out, PagePrefetcher next) {
  const SlotRange span = whole_groups(values.span);
  ScaledWeights scaled(values, squares.scales);
  for_each_tile<kTileQueries>(values.query_count, [&](auto queries, size_t first) {
    constexpr size_t kQueries = queries;
    scaled.quantize(weights, first, kQueries);
    PagePrefetcher ahead = next;
    NOT_UNROLLED for (size_t column = 0; column < kGroup; column += kTileColumns) {
      Ints sums[kQueries][kVectors] = {};
      for (size_t slot = span.begin; slot < span.end; slot += kGroup) {
        add_square(sums, scaled.from(slot), *squares.codes[slot / kGroup], column, ahead);
        ahead = ahead.after(kTileColumns * kColumnBytes<Source>);
      }
      FOR_TILE store(out[first + query] + column + v * kLanes, to_floats(sums[query][v]) * scaled.weight_scale(query));
    }
  });
}

template <size_t kBits>
void sum_values(const SegmentRead& values, const float* weights, std::byte* partials) {
  const SlotRange groups = blocks_touched(values.span, kGroup);
  auto* scratch = reinterpret_cast<WidenedCodes*>(values.widened);
  const uint16_t* scales[kSegmentSlots / kGroup];
  ValueSquares<Codes<kBits>> stored{{}, scales};
  ValueSquares<WidenedCodes> widened{{}, scales};
  PagePrefetcher next{values.next};
  for (size_t dimension = 0; dimension < padded_head(values.head_size); dimension += kGroup) {
    const PagePrefetcher start = next;
    for (size_t group = groups.begin; group < groups.end; ++group) {
      const Square<kBits>& square = square_of<kBits>(values, group * kGroup, dimension);
      scales[group] = square.scales;
      stored.codes[group] = &square.codes;
      if (scratch != nullptr) widened.codes[group] = &widen(square.codes, scratch[group], next);
      next = next.after(sizeof square);
    }
    const PerQuery<float> out = all_sums(partials, values.head_size).from(0, dimension);
    if (scratch == nullptr) {
      sum_value_squares(values, stored, weights, out, start);
    } else {
      sum_value_squares(values, widened, weights, out, start);
    }
  }
}

// The KV write of one head: applies the Hadamard transform, quantizes, and calls put(the square's codes, the quantized
// group) for each group of dimensions.
template <size_t kBits, class Put>
void write_head(const float* head, size_t size, std::byte* head_page, size_t slot, Put put) {
  alignas(kLineBytes) float rotated[kMaxHeadDim];
  hadamard(head, size, rotated);
  for (size_t dimension = 0; dimension < size; dimension += kGroup) {
    const QuantizedGroup group = quantize_group<kBits>(rotated + dimension);
    Square<kBits>& square = *square_at<kBits>(head_page, size, slot, dimension);
    square.scales[slot % kGroup] = group.scale;
    put(square.codes, group);
  }
}

template <size_t kBits>
[[gnu::flatten]] void write_key(const float* key, const KvCacheSide& side, std::byte* head_page, size_t slot) {
  write_head<kBits>(key, side.size, head_page, slot, [slot](Codes<kBits>& codes, const QuantizedGroup& group) {
    uint32_t pairs[kPairs];
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store_shorts(pairs + i / 2, group.codes[i / kLanes]);
    codes.write_column(slot % kGroup, pairs);
  });
}

template <size_t kBits>
[[gnu::flatten]] void write_value(const float* value, const KvCacheSide& side, std::byte* head_page, size_t slot) {
  write_head<kBits>(value, side.size, head_page, slot, [slot](Codes<kBits>& codes, const QuantizedGroup& group) {
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) codes.write_row(slot % kGroup, i, group.codes[i / kLanes]);
  });
}

float prepare_query(const float* query, const KvCacheSide& keys, float* prepared) {
  alignas(kLineBytes) float rotated[kMaxHeadDim];
  hadamard(query, keys.size, rotated);
  const auto number = [&](size_t i) { return load(rotated + i); };
  return quantize_to_int16({0, padded_head(keys.size)}, number, reinterpret_cast<int16_t*>(prepared));
}

void finalize(PartialSoftmax& total, const KvCacheSide& values, float* out) {
  float* sums = sums_of(total);
  hadamard(sums, padded_head(values.size), sums);
  const float factor = 1 / total.exp_sum;
  for (size_t i = 0; i < values.size; i += kLanes) store_up_to(out + i, load(sums + i) * factor, values.size - i);
}

template <size_t kBits>
[[gnu::flatten]] void keys_as_values(const std::byte* head_page, size_t head_size, float* values) {
  transpose_keys(head_size, values, [&](size_t dimension, size_t slot) {
    const Square<kBits>& square = *square_at<kBits>(head_page, head_size, slot, dimension);
    const auto pairs = Words(square.codes.read(dimension % kGroup / 2, slot % kGroup));
    return to_floats(Ints(dimension % 2 == 0 ? pairs << 16 : pairs) >> 16) * load_f16(square.scales + slot % kGroup);
  });
}

template <size_t kBits>
size_t head_page_bytes(size_t head_size) {
  return kPageTokens / kGroup * padded_head(head_size) / kGroup * sizeof(Square<kBits>);
}

template <size_t kBits>
KvCacheKernels kernels_for(size_t widen_from) {
  return {head_page_bytes<kBits>, write_key<kBits>, write_value<kBits>,    prepare_query, score_keys<kBits>,
          sum_values<kBits>,      finalize,         keys_as_values<kBits>, widen_from};
}

}  // namespace

KvCacheKernels quantized_cache_kernels(CacheType type) {
  if (type == CacheType::q8_0) return kernels_for<8>(16);
  return type == CacheType::q5_0 ? kernels_for<5>(8) : kernels_for<4>(8);
}

}  // namespace samovar::SAMOVAR_ISA

#undef FOR_TILE
