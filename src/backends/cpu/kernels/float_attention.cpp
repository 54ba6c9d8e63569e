// Flash attention kernels and the KV write for f32, bf16 and FP8 caches. They compute in f32.
//
// A head page of keys is [dimension][slot], so that a lane owns a key. A head page of values is [slot][dimension], so
// that a lane owns a dimension. Q * K and P * V are then the same small matmul, of a few queries with a head page.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/float_formats.h"
#include "backends/cpu/kernels/segments.h"

#define FOR_TILE \
  UNROLLED for (size_t query = 0; query < kQueries; ++query) UNROLLED for (size_t v = 0; v < kVectors; ++v)

namespace samovar::SAMOVAR_ISA {
namespace {

// The KV write divides numbers by write_divisor(). Multiplying what is read by read_scale() restores them.
template <class Format>
float write_divisor(const KvCacheSide& side) {
  return std::is_same_v<Format, FP8> ? side.fp8_scale : 1;
}

template <class Format>
float read_scale(const KvCacheSide& side) {
  return std::is_same_v<Format, FP8> ? side.fp8_scale * FP8::kUnit : 1;
}

template <class Format>
// A head page in the cache's own type, converted to f32 as it is read.
struct StoredPage {
  const typename Format::Bits* numbers;  // [row_count][width]
  size_t row_count;
  size_t width;
  PagePrefetcher next;

  // The prefetch offset follows the order of the microkernel: down all rows, and then on to the next columns.
  template <size_t kVectors>
  void read(size_t row, size_t column, Floats (&wide)[kVectors]) const {
    constexpr size_t kSize = sizeof *numbers;
    next.after(column * row_count * kSize).template fetch<kVectors * kLanes * kSize>(row);
    const auto* at = numbers + row * width + column;
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = Format::read(at + v * kLanes), pin_register(wide[v]);
  }
};

// A head page that has already been converted to f32.
struct WidenedPage {
  const float* numbers;
  size_t width;

  template <size_t kVectors>
  void read(size_t row, size_t column, Floats (&wide)[kVectors]) const {
    const float* at = numbers + row * width + column;
    UNROLLED for (size_t v = 0; v < kVectors; ++v) wide[v] = load(at + v * kLanes), pin_register(wide[v]);
  }
};

// out[query][column] = the sum over `rows` of left[query][row] * head_page[row][column]. With `accumulates`, the sum is
// added to `out`.
struct PageMatmul {
  PerQuery<const float> left;
  PerQuery<float> out;
  size_t query_count;
  SlotRange rows;
  bool accumulates;
};

template <size_t kQueries, size_t kVectors, class Source>
void page_microkernel(const Source& head_page, const PageMatmul& matmul, size_t first_query, size_t column) {
  const PerQuery<const float> left = matmul.left.from(first_query);
  const PerQuery<float> out = matmul.out.from(first_query, column);
  Floats sums[kQueries][kVectors];
  FOR_TILE sums[query][v] = matmul.accumulates ? load(out[query] + v * kLanes) : Floats{};
  for (size_t row = matmul.rows.begin; row < matmul.rows.end; ++row) {
    Floats wide[kVectors];
    head_page.read(row, column, wide);
    FOR_TILE sums[query][v] = multiply_add(wide[v], splat(left[query][row]), sums[query][v]);
  }
  FOR_TILE store(out[query] + v * kLanes, sums[query][v]);
}

template <class Source>
[[gnu::flatten, gnu::noinline]] void multiply_page(const Source head_page, const PageMatmul matmul) {
  for_each_tile<kTileQueries>(matmul.query_count, [&](auto queries, size_t first) {
    constexpr size_t kVectors = 4 * queries <= kRegisters * 3 / 4 ? 4 : 2;
    size_t column = 0;
    for (; column + kVectors * kLanes <= head_page.width; column += kVectors * kLanes) {
      page_microkernel<queries, kVectors>(head_page, matmul, first, column);
    }
    for (; column < head_page.width; column += kWidestVector) {
      page_microkernel<queries, kWidestVector / kLanes>(head_page, matmul, first, column);
    }
  });
}

// Calls use() with one of the segment's head pages: a WidenedPage if `read` has scratch for it, or else a StoredPage.
template <class Format, class Use>
void with_head_page(const SegmentRead& read, size_t page, size_t row_count, size_t width, Use use) {
  const auto* numbers = reinterpret_cast<const typename Format::Bits*>(read.head_pages[page]);
  const PagePrefetcher next = PagePrefetcher{read.next}.after(page * row_count * width * sizeof *numbers);
  if (read.widened == nullptr) return use(StoredPage<Format>{numbers, row_count, width, next});

  constexpr size_t kStep = 4 * kLanes;
  auto* widened = reinterpret_cast<float*>(read.widened);
  for (size_t at = 0; at < row_count * width; at += kStep) {
    next.fetch<kStep * sizeof *numbers>(at / kStep);
    UNROLLED for (size_t i = 0; i < kStep; i += kLanes) store(widened + at + i, Format::read(numbers + at + i));
  }
  use(WidenedPage{widened, width});
}

template <class Format>
void score_keys(const SegmentRead& keys, const float* prepared, float* scores) {
  const SlotRange pages = blocks_touched(keys.span, kPageTokens);
  for (size_t page = pages.begin; page < pages.end; ++page) {
    with_head_page<Format>(keys, page, keys.head_size, kPageTokens, [&](const auto& head_page) {
      multiply_page(head_page, {.left = {prepared, query_stride(keys.head_size)},
                                .out = {scores + page * kPageTokens, kScoreStride},
                                .query_count = keys.query_count,
                                .rows = {0, keys.head_size},
                                .accumulates = false});
    });
  }
}

// A masked slot may hold a NaN, and 0 * NaN is NaN. So each matmul covers only visible slots, and queries share one
// only if they see the same slots of the page.
template <class Format>
void sum_values(const SegmentRead& values, const float* weights, std::byte* partials) {
  const PerQuery<float> sums = all_sums(partials, values.head_size);
  for (size_t query = 0; query < values.query_count; ++query) {
    std::memset(sums[query], 0, padded_head(values.head_size) * sizeof(float));
  }
  const SlotRange pages = blocks_touched(values.span, kPageTokens);
  for (size_t page = pages.begin; page < pages.end; ++page) {
    with_head_page<Format>(values, page, kPageTokens, stored_head(values.head_size), [&](const auto& head_page) {
      for (size_t first = 0, end = 0; first < values.query_count; first = end) {
        const SlotRange visible = within_page(values.ranges[first], page);
        while (end < values.query_count && within_page(values.ranges[end], page) == visible) ++end;
        multiply_page(head_page, {.left = {weights + first * kScoreStride + page * kPageTokens, kScoreStride},
                                  .out = sums.from(first),
                                  .query_count = end - first,
                                  .rows = visible,
                                  .accumulates = true});
      }
    });
  }
}

template <class Format>
void write_key(const float* key, const KvCacheSide& side, std::byte* head_page, size_t slot) {
  auto* numbers = reinterpret_cast<typename Format::Bits*>(head_page) + slot;
  const size_t size = side.size;
  for (size_t first = 0; first < size; first += kLanes) {
    typename Format::Bits narrow[kLanes];
    Format::write(narrow, load_up_to(key + first, size - first) / write_divisor<Format>(side));
    for (size_t i = 0; i < min_of(kLanes, size - first); ++i) numbers[(first + i) * kPageTokens] = narrow[i];
  }
}

template <class Format>
void write_value(const float* value, const KvCacheSide& side, std::byte* head_page, size_t slot) {
  auto* numbers = reinterpret_cast<typename Format::Bits*>(head_page) + slot * stored_head(side.size);
  for (size_t i = 0; i < side.size; i += kLanes) {
    Format::write(numbers + i, load_up_to(value + i, side.size - i) / write_divisor<Format>(side));
  }
}

template <class Format>
float prepare_query(const float* query, const KvCacheSide& keys, float* prepared) {
  std::memcpy(prepared, query, keys.size * sizeof(float));
  return read_scale<Format>(keys);
}

template <class Format>
void finalize(PartialSoftmax& total, const KvCacheSide& values, float* out) {
  const float factor = read_scale<Format>(values) / total.exp_sum;
  for (size_t i = 0; i < values.size; i += kLanes)
    store_up_to(out + i, load(sums_of(total) + i) * factor, values.size - i);
}

template <class Format>
[[gnu::flatten]] void keys_as_values(const std::byte* head_page, size_t head_size, float* values) {
  const auto* numbers = reinterpret_cast<const typename Format::Bits*>(head_page);
  transpose_keys(head_size, values, [&](size_t dimension, size_t slot) {
    return dimension < head_size ? Format::read(numbers + dimension * kPageTokens + slot) : Floats{};
  });
}

template <class Format>
size_t head_page_bytes(size_t head_size) {
  return kPageTokens * stored_head(head_size) * sizeof(typename Format::Bits);
}

template <class Format>
KvCacheKernels kernels_for(size_t widen_from) {
  return {head_page_bytes<Format>, write_key<Format>,      write_value<Format>,
          prepare_query<Format>,   score_keys<Format>,     sum_values<Format>,
          finalize<Format>,        keys_as_values<Format>, widen_from,
          OperandType::floats};
}

}  // namespace

KvCacheKernels float_cache_kernels(CacheType type) {
  if (type == CacheType::f32) return kernels_for<F32>(kNeverWiden);
  return type == CacheType::bf16 ? kernels_for<BF16>(24) : kernels_for<FP8>(8);
}

}  // namespace samovar::SAMOVAR_ISA

#undef FOR_TILE
