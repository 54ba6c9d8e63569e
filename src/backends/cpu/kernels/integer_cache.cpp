// Attention over q8_0, q5_0 and q4_0 pages. Queries and softmax weights are rounded to 16 bits, which loses next to
// nothing beside the cache's own rounding, and doubles the products that an instruction makes.
#include "backends/cpu/kernels/code_squares.h"
#include "backends/cpu/kernels/hadamard.h"
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/segments.h"

#define FOR_TILE \
  UNROLLED for (size_t query = 0; query < kQueries; ++query) UNROLLED for (size_t v = 0; v < kVectors; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kVectors = 2;  // of a tile
constexpr size_t kTileColumns = kVectors * kLanes;
constexpr float kLargestShort = 32767;

struct WidenedCodes {
  uint32_t pairs[kPairs][kGroup];
  Shorts read(size_t pair, size_t column) const { return load<Shorts>(&pairs[pair][column]); }
};

// What a column of a square takes from memory.
template <class Source>
constexpr size_t kColumnBytes = 0;
template <size_t kBits>
constexpr size_t kColumnBytes<Codes<kBits>> = sizeof(Square<kBits>) / kGroup;

template <size_t kBits>
[[gnu::flatten]] const WidenedCodes& widen(const Codes<kBits>& codes, WidenedCodes& widened, NextSheets next) {
  UNROLLED for (size_t pair = 0; pair < kPairs; ++pair) {
    next.fetch<sizeof(Square<kBits>) / kPairs>(pair);
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store(&widened.pairs[pair][i], codes.read(pair, i));
  }
  return widened;
}

// sums[query][column] += left[query][line] * codes[line][column], over all lines of a square. That is exact: a whole
// segment's sum has at most 8 + 7 + 15 bits.
template <size_t kQueries, class Source>
void add_square(Ints (&sums)[kQueries][kVectors], PerQuery<const int16_t> left, const Source& codes, size_t column,
                NextSheets next) {
  UNROLLED for (size_t pair = 0; pair < kPairs; ++pair) {
    next.fetch<kTileColumns * kColumnBytes<Source> / kPairs>(pair);
    Shorts wide[kVectors];
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = codes.read(pair, column + v * kLanes), hold(wide[v]);
    FOR_TILE {
      sums[query][v] = add_pair_products(sums[query][v], wide[v], broadcast<Shorts>(left[query] + 2 * pair));
      hold(sums[query][v]);
    }
  }
}

template <size_t kBits>
const Square<kBits>& square_of(const SegmentRead& read, size_t slot, size_t dimension) {
  return *square_at<kBits>(read.sheets[slot / kPageTokens], read.head_size, slot % kPageTokens, dimension);
}

// A square of keys, and what its products need.
struct Scoring {
  PerQuery<const int16_t> queries;
  size_t query_count;
  const uint16_t* scales;
  PerQuery<float> out;
  bool adds;
};

template <class Source>
[[gnu::flatten, gnu::noinline]] void score_square(const Source& codes, const Scoring scoring, NextSheets next) {
  for_each_tile<kTileQueries>(scoring.query_count, [&](auto queries, size_t first) {
    constexpr size_t kQueries = queries;
    NOT_UNROLLED for (size_t column = 0; column < kGroup; column += kTileColumns) {
      Ints sums[kQueries][kVectors] = {};
      add_square(sums, scoring.queries.from(first), codes, column, next.after(column * kColumnBytes<Source>));
      const PerQuery<float> out = scoring.out.from(first, column);
      Floats scales[kVectors];
      UNROLLED for (size_t v = 0; v < kVectors; ++v) scales[v] = load_f16(scoring.scales + column + v * kLanes);
      if (scoring.adds) {
        FOR_TILE store(out[query] + v * kLanes,
                       multiply_add(to_floats(sums[query][v]), scales[v], load(out[query] + v * kLanes)));
      } else {
        FOR_TILE store(out[query] + v * kLanes, to_floats(sums[query][v]) * scales[v]);
      }
    }
  });
}

template <size_t kBits>
void score(const SegmentRead& keys, const float* prepared, float* scores) {
  const size_t size = padded_head(keys.head_size);
  const PerQuery<const int16_t> queries{reinterpret_cast<const int16_t*>(prepared), 2 * size};
  const SlotRange span = whole_groups(keys.span);
  NextSheets next{keys.next};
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

// Rounds number(i), for each vector of `range`, to 16 bits. Returns the scale.
template <class Number>
float round_to_shorts(SlotRange range, Number number, int16_t* out) {
  Ints bits = Ints(splat(1e-30F));
  for (size_t i = range.begin; i < range.end; i += 2 * kLanes) {
    bits = larger(bits, larger(magnitude_bits(number(i)), magnitude_bits(number(i + kLanes))));
  }
  const auto largest = Floats(largest_lane(bits));
  const Floats factor = kLargestShort / largest;
  for (size_t i = range.begin; i < range.end; i += 2 * kLanes) {
    store_shorts(out + i, round_to_ints(number(i) * factor), round_to_ints(number(i + kLanes) * factor));
  }
  return largest[0] * (1 / kLargestShort);
}

// One group of dimensions of a segment's values: a square for each group of slots in the span.
template <class Source>
struct ValueSquares {
  const Source* codes[kSegmentSlots / kGroup];
  const uint16_t* const* scales;
};

// A tile's weights for one group of dimensions. A value's scale differs from slot to slot, so it goes into the slot's
// weight before that is rounded.
class ScaledWeights {
 public:
  ScaledWeights(const SegmentRead& values, const uint16_t* const* scales)
      : ranges_(values.ranges), scales_(scales), span_(whole_groups(values.span)) {}

  [[gnu::flatten, gnu::noinline]] void round(const float* weights, size_t first_query, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      if (ranges_[first_query + i] != seen_) read_slot_scales(ranges_[first_query + i]);
      const float* row = weights + (first_query + i) * kScoreStride;
      const auto scaled = [&](size_t slot) { return load(row + slot) * load(slot_scales_ + slot); };
      units_[i] = round_to_shorts(span_, scaled, rounded_[i]);
    }
  }

  PerQuery<const int16_t> from(size_t slot) const { return {rounded_[0] + slot, kSegmentSlots}; }
  float unit(size_t query) const { return units_[query]; }

 private:
  // A hidden slot's scale may be a NaN, which its weight of 0 would let through.
  void read_slot_scales(SlotRange seen) {
    seen_ = seen;
    for (size_t slot = span_.begin; slot < span_.end; slot += kLanes) {
      store(slot_scales_ + slot, load_f16(scales_[slot / kGroup] + slot % kGroup));
    }
    for (size_t slot = span_.begin; slot < seen.begin; ++slot) slot_scales_[slot] = 0;
    for (size_t slot = seen.end; slot < span_.end; ++slot) slot_scales_[slot] = 0;
  }

  alignas(kLine) float slot_scales_[kSegmentSlots];
  alignas(kLine) int16_t rounded_[kTileQueries][kSegmentSlots];
  float units_[kTileQueries];
  const SlotRange* ranges_;
  const uint16_t* const* scales_;
  SlotRange span_;
  SlotRange seen_;  // by the query that slot_scales_ were read for
};

template <class Source>
[[gnu::flatten, gnu::noinline]] void mix_squares(const SegmentRead& values, const ValueSquares<Source>& squares,
                                                 const float* weights, PerQuery<float> out, NextSheets next) {
  const SlotRange span = whole_groups(values.span);
  ScaledWeights scaled(values, squares.scales);
  for_each_tile<kTileQueries>(values.query_count, [&](auto queries, size_t first) {
    constexpr size_t kQueries = queries;
    scaled.round(weights, first, kQueries);
    NextSheets ahead = next;
    NOT_UNROLLED for (size_t column = 0; column < kGroup; column += kTileColumns) {
      Ints sums[kQueries][kVectors] = {};
      for (size_t slot = span.begin; slot < span.end; slot += kGroup) {
        add_square(sums, scaled.from(slot), *squares.codes[slot / kGroup], column, ahead);
        ahead = ahead.after(kTileColumns * kColumnBytes<Source>);
      }
      FOR_TILE store(out[first + query] + column + v * kLanes, to_floats(sums[query][v]) * scaled.unit(query));
    }
  });
}

template <size_t kBits>
void mix(const SegmentRead& values, const float* weights, std::byte* partials) {
  const SlotRange groups = pieces_of(values.span, kGroup);
  auto* room = reinterpret_cast<WidenedCodes*>(values.widened);
  const uint16_t* scales[kSegmentSlots / kGroup];
  ValueSquares<Codes<kBits>> stored{{}, scales};
  ValueSquares<WidenedCodes> widened{{}, scales};
  NextSheets next{values.next};
  for (size_t dimension = 0; dimension < padded_head(values.head_size); dimension += kGroup) {
    const NextSheets start = next;
    for (size_t group = groups.begin; group < groups.end; ++group) {
      const Square<kBits>& square = square_of<kBits>(values, group * kGroup, dimension);
      scales[group] = square.scales;
      stored.codes[group] = &square.codes;
      if (room != nullptr) widened.codes[group] = &widen(square.codes, room[group], next);
      next = next.after(sizeof square);
    }
    const PerQuery<float> out = all_sums(partials, values.head_size).from(0, dimension);
    if (room == nullptr) {
      mix_squares(values, stored, weights, out, start);
    } else {
      mix_squares(values, widened, weights, out, start);
    }
  }
}

// Rotates and rounds a head, and calls put(codes of a square, the group's codes) for each group of dimensions.
template <size_t kBits, class Put>
void write_head(const float* head, size_t size, std::byte* sheet, size_t slot, Put put) {
  alignas(kLine) float rotated[kLargestHead];
  hadamard(head, size, rotated);
  for (size_t dimension = 0; dimension < size; dimension += kGroup) {
    const RoundedGroup group = round_group<kBits>(rotated + dimension);
    Square<kBits>& square = *square_at<kBits>(sheet, size, slot, dimension);
    square.scales[slot % kGroup] = group.scale;
    put(square.codes, group);
  }
}

template <size_t kBits>
[[gnu::flatten]] void write_key(const float* key, const KvCacheSide& side, std::byte* sheet, size_t slot) {
  write_head<kBits>(key, side.size, sheet, slot, [slot](Codes<kBits>& codes, const RoundedGroup& group) {
    uint32_t pairs[kPairs];
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store_shorts(pairs + i / 2, group.codes[i / kLanes]);
    codes.write_column(slot % kGroup, pairs);
  });
}

template <size_t kBits>
[[gnu::flatten]] void write_value(const float* value, const KvCacheSide& side, std::byte* sheet, size_t slot) {
  write_head<kBits>(value, side.size, sheet, slot, [slot](Codes<kBits>& codes, const RoundedGroup& group) {
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) codes.write_line(slot % kGroup, i, group.codes[i / kLanes]);
  });
}

float prepare_query(const float* query, const KvCacheSide& keys, float* prepared) {
  alignas(kLine) float rotated[kLargestHead];
  hadamard(query, keys.size, rotated);
  const auto number = [&](size_t i) { return load(rotated + i); };
  return round_to_shorts({0, padded_head(keys.size)}, number, reinterpret_cast<int16_t*>(prepared));
}

void conclude(Partial& total, const KvCacheSide& values, float* out) {
  float* sums = sums_of(total);
  hadamard(sums, padded_head(values.size), sums);
  const float factor = 1 / total.weight;
  for (size_t i = 0; i < values.size; i += kLanes) store_up_to(out + i, load(sums + i) * factor, values.size - i);
}

template <size_t kBits>
[[gnu::flatten]] void keys_as_values(const std::byte* sheet, size_t head_size, float* values) {
  transpose_keys(head_size, values, [&](size_t dimension, size_t slot) {
    const Square<kBits>& square = *square_at<kBits>(sheet, head_size, slot, dimension);
    const auto pairs = Words(square.codes.read(dimension % kGroup / 2, slot % kGroup));
    return to_floats(Ints(dimension % 2 == 0 ? pairs << 16 : pairs) >> 16) * load_f16(square.scales + slot % kGroup);
  });
}

template <size_t kBits>
size_t sheet_bytes(size_t head_size) {
  return kPageTokens / kGroup * padded_head(head_size) / kGroup * sizeof(Square<kBits>);
}

template <size_t kBits>
CacheKernels kernels_for(size_t widen_from) {
  return {sheet_bytes<kBits>, write_key<kBits>, write_value<kBits>,    prepare_query, score<kBits>,
          mix<kBits>,         conclude,         keys_as_values<kBits>, widen_from};
}

}  // namespace

CacheKernels integer_cache_kernels(CacheType type) {
  if (type == CacheType::q8_0) return kernels_for<8>(16);
  return type == CacheType::q5_0 ? kernels_for<5>(8) : kernels_for<4>(8);
}

}  // namespace samovar::SAMOVAR_ISA

#undef FOR_TILE
