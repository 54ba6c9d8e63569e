// Runs the shared suites on a CUDA device, and tests what only its kernels have.
#include "backends/check/small_plan.h"
#include "backends/cuda/open_device.h"
#include "backends/gpu/kernels_suite.h"
#include "backends/gpu/pictures_suite.h"
#include "backends/gpu/steps_suite.h"

namespace samovar::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Cuda, OpTest, testing::Values(on_device(true)), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, SameLogitsTest, testing::Values(on_device(true)), testing::PrintToStringParamName());

// The hash of the results on the emulator, by version. Never change it: raise kShaderArithmeticVersion, and replace
// both.
constexpr std::pair<int, uint64_t> kEmulatedHash{3, 0x4B230EB692AFA7A8U};

// Every buffer and every panel is an allocation of its own, after which the emulator maps nothing.
GpuOptions with_guards() {
  GpuOptions options = default_options();
  options.device.largest_allocation = 1;
  options.slab_bytes = 1;
  options.enough_workgroups = 1;
  return options;
}

// A matmul of looked-up rows.
struct OneMatmul {
  static constexpr size_t kTokens = 5;

  check::SmallPlan parts;
  check::SmallPlan::Table inputs;

  OneMatmul(BlockType type, size_t rows, size_t columns, bool is_scaled = false)
      : inputs(parts.table(kTokens, columns)) {
    parts.builder.linear(inputs.rows, {{parts.matrix(type, rows, columns, 1, is_scaled), parts.vector(rows)}});
  }

  const Plan& plan() { return parts.builder.plan(); }
};

// The matrices end within a panel, a span and a stage. The inputs are integers up to 127, which no kernel rounds.
TEST(Matmuls, OfEveryTypeAndSizeStayWithinTheirBuffersAndGiveTheSameBits) {
  const auto tokens = random_tokens(130 + 66 + 17 + 3 + 1, OneMatmul::kTokens, 1);
  for (const BlockFormat& format : block_formats()) {
    SCOPED_TRACE(format.name);
    OneMatmul matmul(format.type, 21, format.weights == 1 ? 203 : round_up(288, format.weights), true);
    for (size_t i = 0; i < matmul.inputs.values.size(); ++i)
      matmul.inputs.values[i] = i % 32 == 0 ? 127 : std::round(20 * matmul.inputs.values[i]);
    const auto backend = make_gpu_backend(matmul.plan(), limits_for(tokens.size()), with_guards());
    const std::vector<float> alone = evaluate(*backend, tokens, {.chunks = {1}});
    EXPECT_LT(
        relative_error(alone, evaluate(*make_reference_backend(matmul.plan(), limits_for(tokens.size())), tokens)),
        1e-5);
    EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {130, 66, 17, 3, 1}}), alone));
  }
}

// Gemma's activations exceed f16's range.
TEST(Matmuls, OfF16WeightsTakeActivationsOfAnyMagnitude) {
  OneMatmul matmul(BlockType::f16, 40, 96);
  const std::array magnitudes{1e-30F, 1e-7F, 1.F, 1e6F, 1e30F};
  for (size_t token = 0; token < magnitudes.size(); ++token) {
    for (float& input : matmul.inputs.row(token)) input *= magnitudes.at(token);
  }
  const auto backend = make_gpu_backend(matmul.plan(), limits_for(70), with_guards());
  const auto reference = make_reference_backend(matmul.plan(), limits_for(70));
  for (size_t token = 0; token < magnitudes.size(); ++token) {
    for (const size_t count : {1, 70}) {
      const std::vector tokens(count, id_at<TokenId>(token));
      EXPECT_LT(relative_error(evaluate(*backend, tokens), evaluate(*reference, tokens)),
                rounding_error(CacheType::f16))
          << magnitudes.at(token) << " " << count;
    }
  }
}

TEST(Matmuls, OfFloatExpertsGiveTheSameBitsInEverySize) {
  for (const BlockType type : {BlockType::bf16, BlockType::f8_e4m3}) {
    RandomPlan model({.types = {type}, .layer_count = 1, .width = 64, .hidden_width = 80, .expert_count = 3});
    const auto tokens = random_tokens(250, kVocabulary, 10);
    const auto backend = make_gpu_backend(model.plan(), limits_for(250), with_guards());
    EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {140, 70, 30, 6, 4}}),
                          evaluate(*backend, tokens, {.chunks = {1}})));
  }
}

TEST(Attention, StaysWithinItsPagesForEveryCacheType) {
  for (const CacheType type : kCacheTypes) {
    PlanShape shape = with_cache(type, type, 72, 36);
    shape.kv_cache.window = 50;
    expect_same_logits_with(with_guards(), shape, 70);
  }
}

TEST(Attention, RefusesAHeadThatExceedsTheSharedMemory) {
  GpuOptions options = default_options();
  options.device.shared_bytes = 99 * kKiB;
  const auto reasons_for = [&](CacheType type) {
    return gpu_unsupported_ops(RandomPlan(with_cache(type, type, 1024, 1024)).plan(), limits_for(1), options);
  };
  EXPECT_THAT(reasons_for(CacheType::f16), testing::IsEmpty());
  EXPECT_THAT(reasons_for(CacheType::f32),
              testing::ElementsAre(testing::Pair(testing::_, testing::HasSubstr("shared memory"))));
}

// Llama 3.1 8B's page has 4.25 MiB in q8_0. Three of them fit 16 MiB but would take 14, while eight take exactly 34.
TEST(Slabs, AreSizedSoThatTheDriverWastesLittle) {
  RandomPlan model({.layer_count = 1,
                    .width = 32,
                    .hidden_width = 32,
                    .head_count = 256,
                    .kv_cache = {256, {128, CacheType::q8_0}, {128, CacheType::q8_0}}});
  GpuOptions options = default_options();
  options.device.memory = 16 * kGiB;
  options.slab_bytes = 1;
  const Footprint with_one_page = gpu_footprint(model.plan(), limits_for(1), options).device;
  ASSERT_EQ(with_one_page.page.full, 17 * kMiB / 4);
  options.slab_bytes.reset();
  EXPECT_EQ(gpu_footprint(model.plan(), limits_for(1), options).device.scratch - with_one_page.scratch,
            (34 - 6) * kMiB);
}

TEST(Kernels, MatchTheHashOfTheArithmeticVersion) {
  if (!OpenDevice::is_emulated() || !kHasRecordedWeights) GTEST_SKIP();
  std::vector<Sample> samples = samples_of_every_kernel();
  samples.push_back(sample_of_types(kLowBitTypes));
  const uint64_t hash = hash_of_samples(samples, [](const Plan& plan, const BackendLimits& limits) {
    return make_gpu_backend(plan, limits, default_options());
  });
  EXPECT_EQ(std::pair(kShaderArithmeticVersion, hash), kEmulatedHash) << fmt::format("0x{:X}U", hash);
}

}  // namespace
}  // namespace samovar::test
