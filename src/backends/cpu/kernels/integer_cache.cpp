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
constexpr float kLargestShort = 32767;

struct WidenedCodes {
  uint32_t pairs[kPairs][kGroup];
  Shorts read(size_t pair, size_t column) const { return load<Shorts>(&pairs[pair][column]); }
};

// out[query][column] += scale * the exact sum over all lines of left[query][line] * codes[line][column].
struct Product {
  PerQuery<const int16_t> left;
  PerQuery<float> out;
  size_t query_count;
};

// The scale belongs to the column for keys, and to the query for values.
struct ColumnScales {
  const uint16_t* halves;
  Floats operator()(size_t /*query*/, size_t column) const { return load_f16(halves + column); }
};

struct QueryScales {
  const float* scales;
  Floats operator()(size_t query, size_t /*column*/) const { return splat(scales[query]); }
};

template <size_t kQueries, class Source, class Scales>
void multiply_tile(const Source& codes, const Product& product, Scales scales, size_t first_query, size_t column) {
  const PerQuery<const int16_t> left = product.left.from(first_query);
  const PerQuery<float> out = product.out.from(first_query, column);
  Ints sums[kQueries][kVectors] = {};
  UNROLLED for (size_t pair = 0; pair < kPairs; ++pair) {
    Shorts wide[kVectors];
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = codes.read(pair, column + v * kLanes), hold(wide[v]);
    FOR_TILE {
      sums[query][v] = add_pair_products(sums[query][v], wide[v], broadcast<Shorts>(left[query] + 2 * pair));
      hold(sums[query][v]);
    }
  }
  Floats factors[kQueries][kVectors];
  FOR_TILE factors[query][v] = scales(first_query + query, column + v * kLanes);
  FOR_TILE {
    float* at = out[query] + v * kLanes;
    store(at, multiply_add(to_floats(sums[query][v]), factors[query][v], load(at)));
  }
}

template <class Source, class Scales>
[[gnu::flatten, gnu::noinline]] void multiply(const Source& codes, const Product product, Scales scales) {
  for_each_tile<kTileQueries>(product.query_count, [&](auto queries, size_t first) {
    for (size_t column = 0; column < kGroup; column += kVectors * kLanes) {
      multiply_tile<queries>(codes, product, scales, first, column);
    }
  });
}

// Reads a square as it is stored, or widened, and fetches the same part of the next sheet.
template <size_t kBits, class Scales>
void multiply_square(const SegmentRead& read, size_t slot, const Square<kBits>& square, const Product& product,
                     Scales scales) {
  const std::byte* const* sheet = read.sheets + slot / kPageTokens;
  const size_t offset = reinterpret_cast<const std::byte*>(&square) - sheet[0];
  UNROLLED for (size_t i = 0; i < sizeof square; i += kLine) prefetch(sheet[1], offset + i);
  if (read.widened == nullptr) return multiply(square.codes, product, scales);

  auto& widened = *reinterpret_cast<WidenedCodes*>(read.widened);
  for (size_t column = 0; column < kGroup; column += kLanes) {
    UNROLLED for (size_t pair = 0; pair < kPairs; ++pair)
        store(&widened.pairs[pair][column], square.codes.read(pair, column));
  }
  multiply(widened, product, scales);
}

template <size_t kBits>
const Square<kBits>& square_of(const SegmentRead& read, size_t slot, size_t dimension) {
  return *square_at<kBits>(read.sheets[slot / kPageTokens], read.head_size, slot % kPageTokens, dimension);
}

template <size_t kBits>
void score(const SegmentRead& keys, const float* prepared, float* scores) {
  const size_t size = padded_head(keys.head_size);
  const PerQuery<const int16_t> queries{reinterpret_cast<const int16_t*>(prepared), 2 * size};
  const SlotRange span = whole_groups(keys.span);
  for (size_t slot = span.begin; slot < span.end; slot += kGroup) {
    const PerQuery<float> out{scores + slot, kScoreStride};
    for (size_t query = 0; query < keys.query_count; ++query) {
      UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store(out[query] + i, Floats{});
    }
    for (size_t dimension = 0; dimension < size; dimension += kGroup) {
      const Square<kBits>& square = square_of<kBits>(keys, slot, dimension);
      multiply_square(keys, slot, square, {queries.from(0, dimension), out, keys.query_count},
                      ColumnScales{square.scales});
    }
  }
}

// Rounds number(i), for each vector of `range`, to 16 bits. Returns the scale.
template <class Number>
float round_to_shorts(SlotRange range, Number number, int16_t* out) {
  Ints bits{};
  for (size_t i = range.begin; i < range.end; i += kLanes) bits = larger(bits, magnitude_bits(number(i)));
  const Floats largest = Floats(largest_lane(larger(bits, Ints(splat(1e-30F)))));
  const Floats factor = kLargestShort / largest;
  for (size_t i = range.begin; i < range.end; i += kLanes) store_shorts(out + i, round_to_ints(number(i) * factor));
  return largest[0] * (1 / kLargestShort);
}

// A value's scale differs from slot to slot, so it goes into the slot's weight before that is rounded.
template <size_t kBits>
[[gnu::flatten]] void mix(const SegmentRead& values, const float* weights, std::byte* partials) {
  const PerQuery<float> sums = cleared_sums(values, partials);
  const SlotRange span = whole_groups(values.span);
  alignas(kLine) float slot_scales[kSegmentSlots];
  alignas(kLine) int16_t rounded[kMostQueries][kSegmentSlots + kGroup];
  float scales[kMostQueries];
  for (size_t dimension = 0; dimension < padded_head(values.head_size); dimension += kGroup) {
    for (size_t slot = span.begin; slot < span.end; slot += kLanes) {
      store(slot_scales + slot, load_f16(square_of<kBits>(values, slot, dimension).scales + slot % kGroup));
    }
    for (size_t query = 0; query < values.query_count; ++query) {
      const auto scaled_weight = [&](size_t slot) {
        const Floats weight = load(weights + query * kScoreStride + slot);
        return weight == 0.F ? Floats{} : weight * load(slot_scales + slot);  // a hidden slot's scale may be a NaN
      };
      scales[query] = round_to_shorts(span, scaled_weight, rounded[query]);
    }
    for (size_t slot = span.begin; slot < span.end; slot += kGroup) {
      const Product product{{rounded[0] + slot, std::size(rounded[0])}, sums.from(0, dimension), values.query_count};
      multiply_square(values, slot, square_of<kBits>(values, slot, dimension), product, QueryScales{scales});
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
[[gnu::flatten]] void write_key(const float* key, const StoreSide& side, std::byte* sheet, size_t slot) {
  write_head<kBits>(key, side.size, sheet, slot, [slot](Codes<kBits>& codes, const RoundedGroup& group) {
    uint32_t pairs[kPairs];
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) store_shorts(pairs + i / 2, group.codes[i / kLanes]);
    codes.write_column(slot % kGroup, pairs);
  });
}

template <size_t kBits>
[[gnu::flatten]] void write_value(const float* value, const StoreSide& side, std::byte* sheet, size_t slot) {
  write_head<kBits>(value, side.size, sheet, slot, [slot](Codes<kBits>& codes, const RoundedGroup& group) {
    UNROLLED for (size_t i = 0; i < kGroup; i += kLanes) codes.write_line(slot % kGroup, i, group.codes[i / kLanes]);
  });
}

float prepare_query(const float* query, const StoreSide& keys, float* prepared) {
  alignas(kLine) float rotated[kLargestHead];
  hadamard(query, keys.size, rotated);
  const auto number = [&](size_t i) { return load(rotated + i); };
  return round_to_shorts({0, padded_head(keys.size)}, number, reinterpret_cast<int16_t*>(prepared));
}

void conclude(Partial& total, const StoreSide& values, float* out) {
  float* sums = sums_of(total);
  hadamard(sums, padded_head(values.size), sums);
  const float factor = 1 / total.weight;
  for (size_t i = 0; i < values.size; i += kLanes) store_up_to(out + i, load(sums + i) * factor, values.size - i);
}

template <size_t kBits>
size_t sheet_bytes(size_t head_size) {
  return kPageTokens / kGroup * padded_head(head_size) / kGroup * sizeof(Square<kBits>);
}

template <size_t kBits>
CacheKernels kernels_for(size_t widen_from) {
  return {sheet_bytes<kBits>, write_key<kBits>, write_value<kBits>, prepare_query,
          score<kBits>,       mix<kBits>,       conclude,           widen_from};
}

}  // namespace

CacheKernels integer_cache_kernels(CacheType type) {
  if (type == CacheType::q8_0) return kernels_for<8>(24);
  return type == CacheType::q5_0 ? kernels_for<5>(12) : kernels_for<4>(24);
}

}  // namespace samovar::SAMOVAR_ISA
