// Flash attention kernels and the KV write for q8_0, q5_0 and q4_0 caches. quantized_pages.h has the page layout.
//
// Queries and softmax weights are quantized to int16. That adds almost no error to the cache's own, and doubles the
// multiplications that one instruction does.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/hadamard.h"
#include "backends/cpu/kernels/quantized_pages.h"
#include "backends/cpu/kernels/softmax_weights.h"

#define FOR_TILE \
  UNROLLED for (size_t query = 0; query < kQueries; ++query) UNROLLED for (size_t v = 0; v < kVectors; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kVectors = 2;  // across a register tile
constexpr size_t kTileColumns = kVectors * kLanes;

// A square's codes, unpacked to int16.
struct WidenedCodes {
  uint32_t pairs[kPairs][kGroup];
  Shorts read(size_t pair, size_t column) const { return load<Shorts>(&pairs[pair][column]); }
};

struct WidenedSquare {
  WidenedCodes codes;
  uint16_t scales[kGroup];
};

// A segment's squares, as the cache has them.
template <size_t kBits>
struct StoredSquares {
  const SegmentRead& read;
  PagePrefetcher next;

  const Square<kBits>& at(size_t slot, size_t dimension) const {
    return *square_at<kBits>(read.head_pages[slot / kPageTokens], read.head_size, slot % kPageTokens, dimension);
  }

  // Call this for each tile that is read from a square.
  void prefetch_for_tile() { next.advance<sizeof(Square<kBits>) * kTileColumns / kGroup>(); }

  [[gnu::flatten]] void widen(size_t slot, size_t dimension, WidenedSquare& __restrict widened) {
    next.advance<sizeof(Square<kBits>)>();
    const Square<kBits>& square = *opaque(&at(slot, dimension));
    UNROLLED for (size_t pair = 0; pair < kPairs; ++pair) {
      UNROLLED for (size_t i = 0; i < kGroup; i += kLanes)
          store(&widened.codes.pairs[pair][i], square.codes.read(pair, i));
    }
    std::memcpy(widened.scales, square.scales, sizeof square.scales);
  }
};

// Widened copies of one line of squares: all dimensions of a group of keys, or all slots of a group of values.
struct WidenedSquares {
  WidenedSquare* squares;
  bool holds_keys;

  WidenedSquare& at(size_t slot, size_t dimension) const { return squares[(holds_keys ? dimension : slot) / kGroup]; }
  static void prefetch_for_tile() {}
};

// The microkernel: sums[query][column] += left[query][row] * codes[row][column], over all rows of a square. It cannot
// overflow: a whole segment's sum has at most 8 + 7 + 15 bits (slots, code, weight).
template <size_t kQueries, class Source>
void add_square(Ints (&sums)[kQueries][kVectors], PerQuery<const int16_t> left, const Source& codes, size_t column) {
  // In every kind of codes a column is one word, so the tile's first column can be folded into the address.
  const Source& from_column =
      *opaque(reinterpret_cast<const Source*>(reinterpret_cast<const uint32_t*>(&codes) + column));
  left.first = opaque(left.first);
  UNROLLED for (size_t pair = 0; pair < kPairs; ++pair) {
    Shorts wide[kVectors];
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = from_column.read(pair, v * kLanes), pin_register(wide[v]);
    FOR_TILE {
      sums[query][v] = add_pair_products(sums[query][v], wide[v], broadcast<Shorts>(left[query] + 2 * pair));
      pin_register(sums[query][v]);
    }
  }
}

template <class Squares>
[[gnu::flatten, gnu::noinline]] void score_slots(const SegmentRead& keys, Squares& squares, SlotRange slots,
                                                 const float* prepared, float* scores) {
  const size_t size = keys.head_size;
  const PerQuery<const int16_t> queries = int16_queries(prepared, size);
  for_each_tile<kTileQueries>(keys.query_count, [&](auto count, size_t first) {
    constexpr size_t kQueries = count;
    NOT_UNROLLED for (size_t slot = slots.begin; slot < slots.end; slot += kTileColumns) {
      NOT_UNROLLED for (size_t dimension = 0; dimension < size; dimension += kGroup) {
        if (first == 0) squares.prefetch_for_tile();
        const auto& square = squares.at(slot, dimension);
        Ints sums[kQueries][kVectors] = {};
        add_square(sums, queries.from(first, dimension), square.codes, slot % kGroup);
        Floats scales[kVectors];
        UNROLLED for (size_t v = 0; v < kVectors; ++v) scales[v] = load_f16(square.scales + slot % kGroup + v * kLanes);
        const PerQuery<float> out{opaque(scores + first * kScoreStride + slot), kScoreStride};
        if (dimension == 0) {
          FOR_TILE store(out[query] + v * kLanes, to_floats(sums[query][v]) * scales[v]);
        } else {
          FOR_TILE store(out[query] + v * kLanes,
                         multiply_add(to_floats(sums[query][v]), scales[v], load(out[query] + v * kLanes)));
        }
      }
    }
  });
}

template <size_t kBits>
void score_keys(const SegmentRead& keys, const float* prepared, float* scores) {
  StoredSquares<kBits> stored{keys, {keys.next}};
  WidenedSquares widened{reinterpret_cast<WidenedSquare*>(keys.widened), true};
  for_each_part_of_keys(keys, [&](SlotRange slots) {
    if (keys.widened == nullptr) return score_slots(keys, stored, slots, prepared, scores);
    for (size_t dimension = 0; dimension < keys.head_size; dimension += kGroup)
      stored.widen(slots.begin, dimension, widened.at(slots.begin, dimension));
    score_slots(keys, widened, slots, prepared, scores);
  });
}

// P * V for one group of dimensions.
template <class Squares>
[[gnu::flatten, gnu::noinline]] void sum_dimensions(const SegmentRead& values, Squares& squares, size_t dimension,
                                                    const float* weights, std::byte* partials) {
  const SlotRange span = whole_groups(values.span);
  const PerQuery<float> out = all_sums(partials, values.head_size).from(0, dimension);
  SoftmaxWeights<128> quantized(values);
  for_each_tile<kTileQueries>(values.query_count, [&](auto count, size_t first) {
    constexpr size_t kQueries = count;
    quantized.quantize(weights, first, kQueries,
                       [&](size_t slot) { return load_f16(squares.at(slot, dimension).scales + slot % kGroup); });
    NOT_UNROLLED for (size_t column = 0; column < kGroup; column += kTileColumns) {
      Ints sums[kQueries][kVectors] = {};
      for (size_t slot = span.begin; slot < span.end; slot += kGroup) {
        if (first == 0) squares.prefetch_for_tile();
        add_square(sums, quantized.from(slot), squares.at(slot, dimension).codes, column);
      }
      FOR_TILE store(out[first + query] + column + v * kLanes,
                     to_floats(sums[query][v]) * quantized.weight_scale(query));
    }
  });
}

template <size_t kBits>
void sum_values(const SegmentRead& values, const float* weights, std::byte* partials) {
  StoredSquares<kBits> stored{values, {values.next}};
  WidenedSquares widened{reinterpret_cast<WidenedSquare*>(values.widened), false};
  const SlotRange span = whole_groups(values.span);
  for (size_t dimension = 0; dimension < values.head_size; dimension += kGroup) {
    if (values.widened == nullptr) {
      sum_dimensions(values, stored, dimension, weights, partials);
      continue;
    }
    for (size_t slot = span.begin; slot < span.end; slot += kGroup)
      stored.widen(slot, dimension, widened.at(slot, dimension));
    sum_dimensions(values, widened, dimension, weights, partials);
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
  const size_t size = padded_head(keys.size);
  Ints bits = Ints(splat(1e-30F));
  for (size_t i = 0; i < size; i += kLanes) bits = max_of(bits, magnitude_bits(load(rotated + i)));
  const auto largest = Floats(largest_lane(bits));
  const Floats factor = kLargestShort / largest;
  for (size_t i = 0; i < size; i += kLanes) store_shorts(prepared + i / 2, round_to_ints(load(rotated + i) * factor));
  return largest[0] * (1 / kLargestShort);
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
          sum_values<kBits>,      finalize,         keys_as_values<kBits>, widen_from,    OperandType::shorts};
}

}  // namespace

KvCacheKernels quantized_cache_kernels(CacheType type) {
  if (type == CacheType::q8_0) return kernels_for<8>(16);
  return type == CacheType::q5_0 ? kernels_for<5>(8) : kernels_for<4>(8);
}

}  // namespace samovar::SAMOVAR_ISA

#undef FOR_TILE
