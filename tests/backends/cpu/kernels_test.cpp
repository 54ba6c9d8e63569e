// Tests single kernels on each instruction set, against scalar code: packing, matmul, activation functions and KV
// types.
#include "backends/cpu/kernels/kernels.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "backends/check/comparison.h"
#include "backends/check/random_plan.h"
#include "backends/cpu/panels.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "support/kernel_sets.h"

namespace samovar::test {
namespace {

using Floats = std::vector<float>;

class KernelTest : public testing::TestWithParam<Kernels> {
 protected:
  const Kernels& kernels() const { return GetParam(); }

  void pack(Weight matrix, std::span<const std::byte> blocks, Panel panel) const {
    const Tensor tensor{.type = matrix.type, .data = blocks};
    matrix.tensor = &tensor;
    PanelPacker(kernels(), 0).pack(matrix, 0, panel);
  }

  // Multiplies one panel with `inputs`, `rows_per_call` rows at a time. The result is [row of inputs][row of the
  // panel].
  Floats multiply(const Weight& matrix, std::span<const std::byte> blocks, const Floats& inputs, size_t rows_per_call,
                  std::optional<MatmulKernels> chosen = {}) const {
    const PanelLayout layout(matrix, kernels());
    const size_t strip_stride = layout.strip_bytes() + 3 * kCacheLine;
    const Region strips(layout.strip_count() * strip_stride);
    const Panel panel{strips.at(0), strip_stride};
    pack(matrix, blocks, panel);
    const size_t count = inputs.size() / matrix.columns;
    const Region chunks(count * divide_up(matrix.columns, kChunkColumns) * sizeof(FloatChunk));
    const MatmulInput input{chunks.at(0), matrix.columns, count};
    const MatmulKernels weights = chosen.value_or(kernels().for_weights(matrix.type));
    for (size_t row = 0; row < count; ++row) weights.prepare_input(&inputs[row * matrix.columns], input, row);
    Floats totals(count * matrix.rows);
    for (size_t row = 0; row < count; row += rows_per_call) {
      weights.matmul(panel, input, row, std::min(rows_per_call, count - row), &totals[row * matrix.rows]);
    }
    return totals;
  }

  // A matrix of one panel, with more than two chunks of columns. The last chunk is partial if the block size allows.
  Weight matrix_of(const BlockFormat& format) const {
    return {
        .rows = kernels().panel_rows, .columns = round_up(2 * kChunkColumns + 67, format.weights), .type = format.type};
  }

  // Writes one head's value to a KV cache, and reads it back by attending to that slot alone.
  Floats round_trip(const KvCacheSide& side, const Floats& value) const {
    const KvCacheKernels cache = kernels().for_cache(side.type);
    const Region head_page(cache.head_page_bytes(side.size));
    std::memset(head_page.at(0), 0xFF, cache.head_page_bytes(side.size));
    constexpr SlotRange kSlot{37, 38};
    cache.write_value(value.data(), side, head_page.at(0), kSlot.begin);
    const std::array<const std::byte*, kSegmentPages> head_pages{head_page.at(0)};
    Floats weights(kScoreStride);
    weights[kSlot.begin] = 1;
    const Region partial(partial_bytes(side.size));
    cache.sum_values({head_pages.data(), side.size, kSlot, &kSlot, 1, nullptr, head_pages.data()}, weights.data(),
                     partial.at(0));
    partial.at<PartialSoftmax>(0)->exp_sum = 1;
    Floats out(side.size);
    cache.finalize(*partial.at<PartialSoftmax>(0), side, out.data());
    return out;
  }

  std::mt19937 random_{7};
};

Floats exact_matmul(const Weight& matrix, std::span<const std::byte> blocks, const Floats& inputs) {
  Floats weights(matrix.rows * matrix.columns);
  dequantize_blocks(matrix.type, blocks, weights);
  Floats totals;
  for (size_t input = 0; input < inputs.size(); input += matrix.columns) {
    for (size_t weight = 0; weight < weights.size(); weight += matrix.columns) {
      double sum = 0;
      for (size_t i = 0; i < matrix.columns; ++i) sum += double{weights[weight + i]} * inputs[input + i];
      totals.push_back(static_cast<float>(sum));
    }
  }
  return totals;
}

Floats normal_values(size_t count, std::mt19937& random) {
  Floats values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

TEST(Comparison, FailsOnANanAndOnAWrongSign) {
  EXPECT_EQ(relative_error(Floats{1, 2}, Floats{1, 2}), 0);
  EXPECT_GT(relative_error(Floats{1, NAN}, Floats{1, 2}), 1);
  EXPECT_GT(relative_error(Floats{1, -2}, Floats{1, 2}), 1);
  EXPECT_FALSE(same_bits(Floats{0.F}, Floats{-0.F}));
  EXPECT_FALSE(same_bits({}, {}));
}

TEST_P(KernelTest, UnpackingAPanelRestoresTheFilesBytes) {
  for (const BlockFormat& format : block_formats()) {
    const Weight matrix = matrix_of(format);
    const auto blocks = random_blocks(format.type, matrix.rows * matrix.columns, 1, random_);
    const PanelLayout layout(matrix, kernels());
    ASSERT_EQ(layout.strip_count() * layout.strip_bytes(), blocks.size());
    std::vector<std::byte> strips(blocks.size());
    const Panel panel{strips.data(), layout.strip_bytes()};
    std::vector<std::byte> back(blocks.size());
    pack(matrix, blocks, panel);
    for (size_t row = 0; row < matrix.rows; ++row)
      layout.unpack(panel, row, std::span(back).subspan(row * matrix.row_bytes()));
    EXPECT_TRUE(back == blocks) << format.name;
  }
}

TEST_P(KernelTest, ExtremeCodesOverflowNoSum) {
  for (const BlockFormat& format : block_formats()) {
    if (format.weights == 1) continue;
    const Weight matrix = matrix_of(format);
    Floats inputs(matrix.columns, 127);
    inputs.resize(21 * matrix.columns, -127);
    for (const int fill : {0x00, 0x7F, 0x80, 0xFF}) {
      std::vector<std::byte> blocks(matrix.rows * matrix.row_bytes(), static_cast<std::byte>(fill));
      for (size_t at = 0; at < blocks.size(); at += format.bytes) {
        set_factors(format.type, &blocks[at], 0.5F);
        if (format.type == BlockType::q6_k) std::memset(&blocks[at + 192], 0x80, 16);
      }
      const Floats exact = exact_matmul(matrix, blocks, inputs);
      for (const size_t rows_per_call : {1, 2, 21}) {
        const Floats totals = multiply(matrix, blocks, inputs, rows_per_call);
        EXPECT_TRUE(totals == exact || relative_error(totals, exact) < 2e-6) << format.name << " " << fill;
      }
    }
  }
}

// Equal numbers give the largest sum that two vectors of a length can have. Half floats would round each factor by
// 2e-4 on average.
TEST_P(KernelTest, TheInt16GemmIsAsPreciseAsHalfFloatsAndOverflowsNoSum) {
  for (const BlockType type : {BlockType::f16, BlockType::bf16}) {
    const std::optional<MatmulKernels> int16 = kernels().in_int16(type);
    EXPECT_EQ(int16.has_value(), kernels().strip_rows > 4);
    const Weight matrix = matrix_of(format_of(type));
    const size_t weight_count = matrix.rows * matrix.columns;
    const size_t input_count = 23 * matrix.columns;
    Floats with_outliers = normal_values(input_count, random_);
    for (size_t i = 0; i < input_count; i += 301) with_outliers[i] *= 1e5F;
    for (const auto& [weights, inputs] :
         {std::pair(normal_values(weight_count, random_), normal_values(input_count, random_)),
          std::pair(normal_values(weight_count, random_), with_outliers),
          std::pair(Floats(weight_count, -3), Floats(input_count, -1e6F))}) {
      std::vector<std::byte> blocks(matrix.rows * matrix.row_bytes());
      quantize_blocks(type, weights, blocks);
      const Floats totals = multiply(matrix, blocks, inputs, 23, int16);
      EXPECT_LT(relative_error(totals, exact_matmul(matrix, blocks, inputs)), 2e-4);
      EXPECT_TRUE(same_bits(totals, multiply(matrix, blocks, inputs, 4, int16)));
    }
  }
}

// Simulates int8 activations: rounds each `span` values to multiples of 1/127 of their largest magnitude. A span of 0
// changes nothing.
Floats quantized(Floats values, size_t span) {
  for (size_t first = 0; span != 0 && first < values.size(); first += span) {
    float largest = 0;
    for (size_t i = first; i < first + span; ++i) largest = std::max(largest, std::abs(values[i]));
    for (size_t i = first; i < first + span; ++i)
      values[i] = std::nearbyint(values[i] * (127 / largest)) * largest / 127;
  }
  return values;
}

TEST_P(KernelTest, MatmulQuantizesActivationsByGroupAndGemmMatchesGemv) {
  for (const BlockFormat& format : block_formats()) {
    const Weight matrix = matrix_of(format);
    const auto blocks = random_blocks(format.type, matrix.rows * matrix.columns, 1, random_);
    const Floats inputs = normal_values(23 * matrix.columns, random_);
    const Floats alone = multiply(matrix, blocks, inputs, 1);
    const Floats exact = exact_matmul(matrix, blocks, quantized(inputs, format.weights == 1 ? 0 : kGroup));
    EXPECT_LT(relative_error(alone, exact), 2e-6) << format.name;
    for (const size_t rows_per_call : {2, 3, 4, 5, 6, 7, 8, 11, 20, 21, 23}) {
      EXPECT_TRUE(same_bits(multiply(matrix, blocks, inputs, rows_per_call), alone))
          << format.name << " " << rows_per_call;
    }
  }
}

TEST_P(KernelTest, QuantizingActivationsKeepsNansAndZeros) {
  for (const BlockFormat& format : block_formats()) {
    const Weight matrix = matrix_of(format);
    const auto blocks = random_blocks(format.type, matrix.rows * matrix.columns, 1, random_);
    Floats inputs(matrix.columns, 0);
    EXPECT_EQ(multiply(matrix, blocks, inputs, 1), Floats(matrix.rows, 0)) << format.name;
    inputs[300] = NAN;
    EXPECT_TRUE(std::ranges::all_of(multiply(matrix, blocks, inputs, 1), [](float x) { return std::isnan(x); }))
        << format.name;
  }
}

TEST_P(KernelTest, ActivationFunctionsAreAccurateAtExtremeInputs) {
  const size_t size = kernels().panel_rows;
  for (const float x : {-1e30F, -200.F, -20.F, -3.F, -0.1F, 0.F, 0.1F, 3.F, 20.F, 200.F, 1e30F}) {
    const double silu = x / (1 + std::exp(-double{x}));
    const double gelu = x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
    for (const auto& [activation, expected] :
         {std::pair{Activation::silu, silu}, std::pair{Activation::gelu_tanh, gelu}}) {
      Floats values(size, x);
      const uint32_t row = 0;
      kernels().epilogue({values.data()}, activation, 1, {}, {values.data(), size, &row, 1});
      EXPECT_NEAR(values.back(), expected, 1e-6 * std::max(std::abs(expected), 1.0)) << x;
    }
  }
}

float fp8_value(int code) { return code < 8 ? std::ldexp(code, -9) : std::ldexp(8 + code % 8, code / 8 - 10); }

TEST_P(KernelTest, Fp8RoundsToNearestEvenAndSaturates) {
  const KvCacheSide side{4, CacheType::f8_e4m3};
  for (int code = 0; code < 0x7E; ++code) {
    const float low = fp8_value(code);
    const float high = fp8_value(code + 1);
    const float middle = (low + high) / 2;
    EXPECT_EQ(round_trip(side, {-low, std::nextafter(middle, low), middle, -std::nextafter(middle, high)}),
              (Floats{-low, low, code % 2 == 0 ? low : high, -high}));
  }
  EXPECT_EQ(round_trip(side, {448, 470, -1e9F, INFINITY}), (Floats{448, 448, -448, 448}));
  EXPECT_EQ(round_trip({2, CacheType::f8_e4m3, 4}, {1792, 1e9F}), (Floats{1792, 1792}));
}

TEST_P(KernelTest, Bf16CacheRoundsAsTheScalarCodeDoes) {
  const Floats value = normal_values(100, random_);
  const Floats bf16 = round_trip({value.size(), CacheType::bf16}, value);
  for (size_t i = 0; i < value.size(); ++i) EXPECT_EQ(bf16[i], from_bf16(to_bf16(value[i])));
}

TEST_P(KernelTest, DefaultCacheIsAsPreciseAsHalfFloatsAtEveryMagnitude) {
  const Floats value = normal_values(100, random_);
  Floats halves = value;
  for (float& x : halves) x = from_f16(to_f16(x));
  for (const float magnitude : {1e-8F, 1.F, 1e12F}) {
    Floats scaled = value;
    for (float& x : scaled) x *= magnitude;
    EXPECT_LT(relative_error(round_trip({value.size(), CacheType::f16}, scaled), scaled),
              relative_error(halves, value));
  }
}

// The sums are largest when the query equals the key, and a whole segment has equal weights and equal values.
TEST_P(KernelTest, ExtremeHeadsOverflowNoSumOfAttention) {
  for (const CacheType type : {CacheType::f16, CacheType::q8_0}) {
    for (const size_t size : {2, 64, 576, 1024}) {
      const KvCacheKernels cache = kernels().for_cache(type);
      const KvCacheSide side{size, type};
      const Floats head(size, -3);
      const Region keys(cache.head_page_bytes(size));
      const Region values(cache.head_page_bytes(size));
      for (size_t slot = 0; slot < kPageTokens; ++slot) {
        cache.write_key(head.data(), side, keys.at(0), slot);
        cache.write_value(head.data(), side, values.at(0), slot);
      }
      constexpr SlotRange kAll{0, kSegmentSlots};
      std::array<const std::byte*, kSegmentPages> pages{};
      const SegmentRead read{pages.data(), size, kAll, &kAll, 1, nullptr, pages.data()};
      Floats query(query_stride(size));
      Floats scores(kScoreStride);
      const float factor = cache.prepare_query(head.data(), side, query.data());
      pages.fill(keys.at(0));
      cache.score_keys(read, query.data(), scores.data());
      // Equal numbers all round the same way, so the limit is the largest error of a product of two half floats.
      const double limit = std::max(0x1p-10, rounding_error(type));
      EXPECT_NEAR(scores[kSegmentSlots - 1] * factor / (9 * size), 1, limit) << name_of(type) << size;

      const Region partial(partial_bytes(size));
      kernels().softmax(read, &factor, scores.data(), partial.at(0));
      pages.fill(values.at(0));
      cache.sum_values(read, scores.data(), partial.at(0));
      Floats out(size);
      cache.finalize(*partial.at<PartialSoftmax>(0), side, out.data());
      EXPECT_LT(relative_error(out, head), rounding_error(type)) << name_of(type) << size;
    }
  }
}

TEST_P(KernelTest, NoCacheTypeHidesANan) {
  for (const CacheType type : kCacheTypes) {
    Floats value(64, 1);
    value[9] = NAN;
    EXPECT_TRUE(std::isnan(round_trip({value.size(), type}, value)[9])) << name_of(type);
    EXPECT_EQ(round_trip({value.size(), type}, Floats(64)), Floats(64)) << name_of(type);
  }
}

// Without the rotation, an outlier of 40 would make the 4-bit step 5, and its 31 neighbours of about 1 would become 0.
TEST_P(KernelTest, HadamardRotationPreservesAnOutliersNeighbours) {
  Floats value = normal_values(128, random_);
  value[3] = 40;
  const Floats back = round_trip({value.size(), CacheType::q4_0}, value);
  EXPECT_LT(relative_error(std::span(back).subspan(4, 28), std::span(value).subspan(4, 28)), 0.3);
}

TEST_P(KernelTest, CacheTypesHaveTheirNominalSizes) {
  const std::array<size_t, kCacheTypes.size()> kBytesPerGroup{128, 64, 64, 32, 34, 22, 18};
  for (const CacheType type : kCacheTypes) {
    for (const size_t size : {32, 64, 96, 128, 512}) {
      const size_t head_scale = type == CacheType::f16 ? 2 : 0;
      EXPECT_EQ(kernels().for_cache(type).head_page_bytes(size),
                kPageTokens * (size / kGroup * kBytesPerGroup[index_of(type)] + head_scale));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, KernelTest, testing::ValuesIn(all_kernel_sets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace samovar::test
