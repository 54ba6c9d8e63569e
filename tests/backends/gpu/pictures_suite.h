// What pictures ask of a GPU beyond the op suite: graph splits, cheap steps without one, a tower of the largest size,
// and a tower that runs beside a decoder. An API's test program includes this once.
#pragma once

#include <gmock/gmock.h>

#include <deque>
#include <future>

#include "backends/check/cases.h"
#include "backends/gpu/kernels_suite.h"
#include "backends/gpu/schedule.h"

namespace samovar::test {

// The CPU and two devices take turns, after stretches of random length.
TEST(Pictures, ReachEveryGraphSplitOfEveryDevice) {
  RandomPlan model(seeing_pictures(CacheType::f32));
  const Plan& plan = model.plan();
  const BackendLimits limits = limits_for(20);
  const auto tokens = random_tokens(20, kVocabulary, 9);
  const RandomMedia media(plan, {{2, 6, 3}, {11, 8, 2}});
  const std::vector<float> truth = evaluate(*make_reference_backend(plan, limits), tokens, {}, media);
  for (unsigned seed = 0; seed < unless_sanitized(6U, 2U); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Placement placement = random_placement(plan, random, 1 + 2 * seed);
    for (size_t op = plan.layer_starts[1]; op < placement.size(); ++op) {
      if (placement[op] == Side::device) placement[op] = device_side(1);
    }
    std::vector<BackendPart> parts;
    for (const Side side : {Side::cpu, device_side(0), device_side(1)}) {
      const Partition partition = partition_of(plan, placement, side);
      if (partition.splits.empty()) continue;
      GpuOptions device = default_options();
      device.partition = partition;
      device.keeps_embeddings_on_host = seed % 2 == 0;
      parts.push_back({partition, side == Side::cpu ? make_cpu_backend(plan, limits, {.partition = partition})
                                                    : make_gpu_backend(plan, limits, device)});
    }
    SplitBackend backend(std::move(parts), limits);
    const std::vector<float> whole = evaluate(backend, tokens, {}, media);
    EXPECT_LT(relative_error(whole, truth), 1e-5);
    EXPECT_TRUE(same_bits(evaluate(backend, tokens, {{1, 8}, 2, 5}, media), std::span(whole).subspan(5 * kVocabulary)));
  }
}

TEST(Pictures, CostNoLaunchInAStepThatHasNone) {
  const auto decode_launches = [](const PlanShape& shape, bool has_media) {
    const gpu::Program program = gpu::compile(RandomPlan(shape).plan(), limits_for(20), default_options());
    const gpu::StepShape step{.counts = {1, 1, 0, 1, 1}, .slots = 128, .decode_tokens = 1, .has_media = has_media};
    size_t count = 0;
    for (const gpu::Launches& round : gpu::schedule_rounds(program, program.splits.front().stages, step))
      count += round.size();
    return count;
  };
  const PlanShape seeing = seeing_pictures(CacheType::f16);
  PlanShape blind = seeing;
  blind.sees_pictures = false;
  const size_t clamps = seeing.layer_count;
  EXPECT_EQ(decode_launches(seeing, false), decode_launches(blind, false) + clamps);
  EXPECT_EQ(decode_launches(seeing, true), decode_launches(seeing, false) + 1 + seeing.layer_count);
}

// Two layers with the sizes of Qwen3-VL's tower, and no weights.
class LargeTower {
 public:
  explicit LargeTower(BlockType type) : type_(type) {
    constexpr size_t kWidth = 1152;
    const KvCacheId cache = id_at<KvCacheId>(0);
    ops_.plan().kv_caches.push_back({16, {72}, {72}});
    const ops::Rope rope{ops_.add(RopeTable{.frequencies = std::vector(36, 0.5), .axes = std::vector(36, Axis::line)}),
                         72};
    Value x = linear(ops_.read_media(0, 1536), kWidth);
    for (size_t layer = 0; layer < 2; ++layer) {
      const Value input = normed(x);
      const Value queries = ops_.rope(linear(input, kWidth), rope);
      const Value values = linear(input, kWidth);
      ops_.rewrite_kv(ops_.rope(linear(input, kWidth), rope), values, cache);
      x = x + linear(ops_.attend(queries, {cache, 16, 1, {}, false}), kWidth);
      x = x + linear(linear(normed(x), 4304, Activation::gelu_tanh), kWidth);
    }
  }

  const Plan& plan() { return ops_.plan(); }

 private:
  WeightId weight(size_t rows, size_t columns, BlockType type) {
    const Tensor& tensor = tensors_.emplace_back(Tensor{.type = type, .shape = {rows, columns}});
    return ops_.add(Weight{.tensor = &tensor, .rows = rows, .columns = columns, .type = type});
  }

  Value normed(Value x) { return ops_.norm(x, {ops::Norm::Kind::layer, x.width, 1e-6F}); }

  Value linear(Value x, size_t rows, Activation activation = Activation::none) {
    const WeightId matrix = weight(rows, x.width, x.width % 32 == 0 ? type_ : BlockType::f16);
    return ops_.linear(x, {{matrix, weight(rows, 1, BlockType::f32)}, activation});
  }

  BlockType type_;
  std::deque<Tensor> tensors_;
  PlanBuilder ops_;
};

TEST(Towers, OfTheLargestSizeFitTheLimitsOfGridsAndSubmissions) {
  constexpr size_t kPatches = 16384;
  const BackendLimits limits{kPatches, kPatches, kPatches, kPatches / kPageTokens};
  const gpu::StepShape shape{.counts = {kPatches, kPatches, 0, 0, 0, 256}, .slots = kPatches, .has_media = true};
  GpuOptions options = as_discrete_gpu();
  options.device.largest_binding = kGiB;  // lavapipe binds only 128 MiB
  const gpu::Work most = gpu::max_submission_work(options.device);
  for (const BlockType type : {BlockType::f32, BlockType::f16, BlockType::bf16, BlockType::q8_0}) {
    SCOPED_TRACE(format_of(type).name);
    LargeTower tower(type);
    const gpu::Program program = gpu::compile(tower.plan(), limits, options);
    EXPECT_THAT(program.unsupported_ops, testing::IsEmpty());
    const GpuFootprint footprint = gpu_footprint(tower.plan(), limits, options);
    EXPECT_LT(footprint.device.scratch, 2 * kGiB);
    EXPECT_LT(footprint.host, 256 * kMiB);
    const gpu::Rounds rounds = gpu::schedule_rounds(program, program.splits.front().stages, shape);
    for (const gpu::Rounds& submission : gpu::cut_into_submissions(rounds, most)) {
      for (const gpu::Launches& round : submission)
        for (const gpu::Launch& launch : round) {
          EXPECT_LE(std::max({launch.first.x + launch.grid.x, launch.first.y + launch.grid.y, launch.grid.z}),
                    gpu::kMaxGridSize);
          EXPECT_LE(launch.work.multiplications, most.multiplications);
        }
    }
  }
}

// Each thread makes its back ends, and with them kernels and graphs, while the other is at work.
TEST(Towers, RunBesideADecoderOnTheSameDevice) {
  RandomPlan decoder(seeing_pictures(CacheType::f16));
  RandomPlan tower(tower_of(BlockType::f32, 72));
  const auto tokens = random_tokens(70, kVocabulary, 3);
  const auto outputs_of = [&](const Plan& plan, const MediaSpan& span, const Batching& batching) {
    std::vector<float> all;
    for (size_t i = 0; i < unless_sanitized(3U, 1U); ++i) {
      GpuOptions options = default_options();
      options.team = std::make_shared<ThreadTeam>(2);
      const auto backend = make_gpu_backend(plan, limits_for(tokens.size()), options);
      std::ranges::copy(evaluate(*backend, tokens, batching, RandomMedia(plan, {span})), std::back_inserter(all));
    }
    return all;
  };
  const auto encode = [&] { return outputs_of(tower.plan(), {0, 70, 10}, {}); };
  const auto decode = [&] { return outputs_of(decoder.plan(), {3, 8, 4}, {.chunks = {12, 1, 1, 3}}); };
  std::future<std::vector<float>> encoded = std::async(std::launch::async, encode);
  const std::vector<float> decoded = decode();
  const std::vector<float> rows = encoded.get();
  EXPECT_TRUE(same_bits(rows, encode()));
  EXPECT_TRUE(same_bits(decoded, decode()));
}

TEST(Pictures, BringTheirOwnCasesToTheSelfCheck) {
  using testing::Contains;
  using testing::IsSupersetOf;
  using testing::Not;
  const auto names_for = [](const PlanShape& shape) {
    std::vector<std::string> names;
    for (const check::Case& one : check::cases_for(RandomPlan(shape).plan())) names.push_back(one.name);
    return names;
  };
  EXPECT_THAT(names_for({}), Not(Contains("media")));
  EXPECT_THAT(names_for(seeing_pictures(CacheType::f16)),
              IsSupersetOf({"media", "attention/f16x32/gqa3/spans", "attention/f16x32/gqa3"}));
  EXPECT_THAT(names_for(tower_of(BlockType::f16, 72)),
              IsSupersetOf({"media", "tower", "norms/64", "weights/f16/ragged", "attention/f32x72/gqa1/encoder"}));
  EXPECT_THAT(names_for({.layer_count = 0, .patch_width = 96}), Not(Contains(testing::AnyOf("tower", "top-logits"))));

  GpuOptions options = default_options();
  options.team = std::make_shared<ThreadTeam>(1);
  const KvCache windowed{1, {32}, {32}, 1};
  for (const check::Case& one :
       {check::media_case(), check::tower_case(), check::attention_case(windowed, 3, check::MaskKind::whole_spans)}) {
    check::Trial trial(options);
    EXPECT_NO_THROW(one.run(trial)) << one.name;
  }
}

}  // namespace samovar::test
