// Attention over f32, f16, bf16 and FP8 pages, computed in f32.
//
// A sheet of keys is [dimension][slot], so that a lane owns a key. A sheet of values is [slot][dimension], so that a
// lane owns a dimension. Scoring and mixing are then the same product, of a few rows with a sheet.
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/segments.h"

#define FOR_TILE \
  UNROLLED for (size_t query = 0; query < kQueries; ++query) UNROLLED for (size_t v = 0; v < kVectors; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t value_width(size_t head_size) {
  return (head_size + kWidestVector - 1) / kWidestVector * kWidestVector;
}

// What a number was divided by on its way in, and what it must be multiplied by once read.
template <class Format>
float divisor(const KvCacheSide& side) {
  return std::is_same_v<Format, FP8> ? side.fp8_scale : 1;
}

template <class Format>
float unit(const KvCacheSide& side) {
  return std::is_same_v<Format, FP8> ? side.fp8_scale * FP8::kUnit : 1;
}

template <class Format>
struct Sheet {
  const typename Format::Bits* numbers;  // [line][width]
  size_t line_count;
  size_t width;
  NextSheets next;

  // Tiles go down the lines, and then on to the next columns.
  template <size_t kVectors>
  void read(size_t line, size_t column, Floats (&wide)[kVectors]) const {
    constexpr size_t kSize = sizeof *numbers;
    next.after(column * line_count * kSize).template fetch<kVectors * kLanes * kSize>(line);
    const auto* at = numbers + line * width + column;
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = Format::read(at + v * kLanes), hold(wide[v]);
  }
};

struct WidenedSheet {
  const float* numbers;
  size_t width;

  template <size_t kVectors>
  void read(size_t line, size_t column, Floats (&wide)[kVectors]) const {
    const float* at = numbers + line * width + column;
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = load(at + v * kLanes), hold(wide[v]);
  }
};

// out[query][column] = the sum over `lines` of left[query][line] * sheet[line][column], on top of what is there or not.
struct Product {
  PerQuery<const float> left;
  PerQuery<float> out;
  size_t query_count;
  SlotRange lines;
  bool adds;
};

template <size_t kQueries, size_t kVectors, class Source>
void multiply_tile(const Source& sheet, const Product& product, size_t first_query, size_t column) {
  const PerQuery<const float> left = product.left.from(first_query);
  const PerQuery<float> out = product.out.from(first_query, column);
  Floats sums[kQueries][kVectors];
  FOR_TILE sums[query][v] = product.adds ? load(out[query] + v * kLanes) : Floats{};
  for (size_t line = product.lines.begin; line < product.lines.end; ++line) {
    Floats wide[kVectors];
    sheet.read(line, column, wide);
    FOR_TILE sums[query][v] = multiply_add(wide[v], splat(left[query][line]), sums[query][v]);
  }
  FOR_TILE store(out[query] + v * kLanes, sums[query][v]);
}

template <class Source>
[[gnu::flatten, gnu::noinline]] void multiply(const Source sheet, const Product product) {
  for_each_tile<kTileQueries>(product.query_count, [&](auto queries, size_t first) {
    constexpr size_t kVectors = 4 * queries <= kRegisters * 3 / 4 ? 4 : 2;
    size_t column = 0;
    for (; column + kVectors * kLanes <= sheet.width; column += kVectors * kLanes) {
      multiply_tile<queries, kVectors>(sheet, product, first, column);
    }
    for (; column < sheet.width; column += kWidestVector) {
      multiply_tile<queries, kWidestVector / kLanes>(sheet, product, first, column);
    }
  });
}

// Calls use(sheet) with a page's sheet as it is stored, or widened.
template <class Format, class Use>
void with_sheet(const SegmentRead& read, size_t page, size_t line_count, size_t width, Use use) {
  const auto* numbers = reinterpret_cast<const typename Format::Bits*>(read.sheets[page]);
  const NextSheets next = NextSheets{read.next}.after(page * line_count * width * sizeof *numbers);
  if (read.widened == nullptr) return use(Sheet<Format>{numbers, line_count, width, next});

  constexpr size_t kStep = 4 * kLanes;
  auto* widened = reinterpret_cast<float*>(read.widened);
  for (size_t at = 0; at < line_count * width; at += kStep) {
    next.fetch<kStep * sizeof *numbers>(at / kStep);
    UNROLLED for (size_t i = 0; i < kStep; i += kLanes) store(widened + at + i, Format::read(numbers + at + i));
  }
  use(WidenedSheet{widened, width});
}

template <class Format>
void score(const SegmentRead& keys, const float* prepared, float* scores) {
  const SlotRange pages = pieces_of(keys.span, kPageTokens);
  for (size_t page = pages.begin; page < pages.end; ++page) {
    with_sheet<Format>(keys, page, keys.head_size, kPageTokens, [&](const auto& sheet) {
      multiply(sheet, {.left = {prepared, padded_head(keys.head_size)},
                       .out = {scores + page * kPageTokens, kScoreStride},
                       .query_count = keys.query_count,
                       .lines = {0, keys.head_size},
                       .adds = false});
    });
  }
}

SlotRange within_page(SlotRange range, size_t page) {
  const size_t start = page * kPageTokens;
  const auto clamp = [start](size_t slot) { return slot < start ? 0 : least(slot - start, kPageTokens); };
  return {clamp(range.begin), clamp(range.end)};
}

// A hidden slot may hold a NaN, which a weight of 0 would let through. So only queries that see the same slots of a
// page share a product, and it covers just those slots.
template <class Format>
void mix(const SegmentRead& values, const float* weights, std::byte* partials) {
  const PerQuery<float> sums = all_sums(partials, values.head_size);
  for (size_t query = 0; query < values.query_count; ++query) {
    std::memset(sums[query], 0, padded_head(values.head_size) * sizeof(float));
  }
  const SlotRange pages = pieces_of(values.span, kPageTokens);
  for (size_t page = pages.begin; page < pages.end; ++page) {
    with_sheet<Format>(values, page, kPageTokens, value_width(values.head_size), [&](const auto& sheet) {
      for (size_t first = 0, end = 0; first < values.query_count; first = end) {
        const SlotRange seen = within_page(values.ranges[first], page);
        while (end < values.query_count && within_page(values.ranges[end], page) == seen) ++end;
        multiply(sheet, {.left = {weights + first * kScoreStride + page * kPageTokens, kScoreStride},
                         .out = sums.from(first),
                         .query_count = end - first,
                         .lines = seen,
                         .adds = true});
      }
    });
  }
}

template <class Format>
void write_key(const float* key, const KvCacheSide& side, std::byte* sheet, size_t slot) {
  auto* numbers = reinterpret_cast<typename Format::Bits*>(sheet) + slot;
  const size_t size = side.size;
  for (size_t first = 0; first < size; first += kLanes) {
    typename Format::Bits narrow[kLanes];
    Format::write(narrow, load_up_to(key + first, size - first) / divisor<Format>(side));
    for (size_t i = 0; i < least(kLanes, size - first); ++i) numbers[(first + i) * kPageTokens] = narrow[i];
  }
}

template <class Format>
void write_value(const float* value, const KvCacheSide& side, std::byte* sheet, size_t slot) {
  auto* numbers = reinterpret_cast<typename Format::Bits*>(sheet) + slot * value_width(side.size);
  for (size_t i = 0; i < side.size; i += kLanes) {
    Format::write(numbers + i, load_up_to(value + i, side.size - i) / divisor<Format>(side));
  }
}

template <class Format>
float prepare_query(const float* query, const KvCacheSide& keys, float* prepared) {
  std::memcpy(prepared, query, keys.size * sizeof(float));
  return unit<Format>(keys);
}

template <class Format>
void conclude(Partial& total, const KvCacheSide& values, float* out) {
  const float factor = unit<Format>(values) / total.weight;
  for (size_t i = 0; i < values.size; i += kLanes)
    store_up_to(out + i, load(sums_of(total) + i) * factor, values.size - i);
}

template <class Format>
[[gnu::flatten]] void keys_as_values(const std::byte* sheet, size_t head_size, float* values) {
  const auto* numbers = reinterpret_cast<const typename Format::Bits*>(sheet);
  transpose_keys(head_size, values, [&](size_t dimension, size_t slot) {
    return dimension < head_size ? Format::read(numbers + dimension * kPageTokens + slot) : Floats{};
  });
}

template <class Format>
size_t sheet_bytes(size_t head_size) {
  return kPageTokens * value_width(head_size) * sizeof(typename Format::Bits);
}

template <class Format>
CacheKernels kernels_for(size_t widen_from) {
  return {sheet_bytes<Format>,   write_key<Format>,      write_value<Format>,
          prepare_query<Format>, score<Format>,          mix<Format>,
          conclude<Format>,      keys_as_values<Format>, widen_from};
}

}  // namespace

CacheKernels float_cache_kernels(CacheType type) {
  if (type == CacheType::f32) return kernels_for<F32>(kNeverWiden);
  if (type == CacheType::f16) return kernels_for<F16>(32);
  return type == CacheType::bf16 ? kernels_for<BF16>(24) : kernels_for<FP8>(8);
}

}  // namespace samovar::SAMOVAR_ISA

#undef FOR_TILE
