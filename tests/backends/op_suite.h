// The tests that every back end must pass. OpTest compares it with the reference back end, and SameLogitsTest checks
// batch invariance. A test program includes this once, and instantiates both suites.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <ostream>

#include "backends/arithmetic_samples.h"
#include "backends/check/comparison.h"
#include "backends/check/evaluation.h"
#include "backends/check/random_plan.h"
#include "backends/reference/reference_backend.h"
#include "support/sanitizers.h"

namespace samovar::test {

// A back end under test.
struct Subject {
  std::string name;
  std::function<std::unique_ptr<Backend>(const Plan&, const BackendLimits&, size_t threads,
                                         std::optional<size_t> widen_from)>
      make;
  bool has_threads = true;
  // Its kernels read keys and values with separate code, and each pair of types must be compiled. The tests then give
  // each type to both sides, but not in all pairs.
  bool compiles_cache_type_pairs = false;
  bool has_real_pages = true;        // it rounds keys and values to the cache's type, and can export pages
  bool narrows_activations = false;  // to 16 bits, for weights in F16, BF16 or FP8
  bool has_int16_towers = false;     // it may round a tower's F16 or BF16 weights, and their inputs, to 16-bit integers
};

inline void PrintTo(const Subject& subject, std::ostream* stream) { *stream << subject.name; }

using Sizes = std::vector<size_t>;

constexpr size_t kVocabulary = RandomPlan::kVocabulary;
constexpr size_t kSegment = 256;  // slots in a segment of flash attention

// Sanitizers are slow, and need to see each path and edge case only once. Under them, only the narrowest plans run over
// several segments, and wide plans get one whole tile of rows and part of another.
constexpr size_t kLength = unless_sanitized(2 * kSegment, kSegment + kPageTokens) + 21;
constexpr size_t short_if_sanitized(size_t length) { return unless_sanitized<size_t>(length, 11); }

inline PlanShape with_cache(CacheType keys, CacheType values, size_t key_size = 32, size_t value_size = 32) {
  return {.layer_count = 1,
          .width = 32,
          .hidden_width = 32,
          .head_count = 3,
          .kv_cache = {1, {key_size, keys}, {value_size, values}}};
}

inline std::array<PlanShape, 2> recurrent_shapes() {
  using Rule = ops::Recur::Rule;
  return {
      {{.recurrence = ops::Recur{Rule::delta, 4, 2, 24, 40}}, {.recurrence = ops::Recur{Rule::mamba, 6, 2, 16, 70}}}};
}

class OpTest : public testing::TestWithParam<Subject> {
 protected:
  static std::unique_ptr<Backend> tested(const Plan& plan, size_t length, size_t threads = 2,
                                         std::optional<size_t> widen_from = {}) {
    return GetParam().make(plan, limits_for(length), threads, widen_from);
  }

  // The limit for a plan of float weights. Where activations are rounded to `narrowed`, each of the nine matmuls
  // between a token and its logits adds that type's rounding error, and the errors add in quadrature.
  static double float_limit(CacheType narrowed) {
    return GetParam().narrows_activations ? 3 * rounding_error(narrowed) : 1e-5;
  }

  // In 16-bit integers, a matmul's weights and its inputs each have an error of 1e-4.
  static double tower_limit(CacheType narrowed) {
    return GetParam().has_int16_towers ? 3 * std::sqrt(2) * 1e-4 : float_limit(narrowed);
  }

  static double error_of(const PlanShape& shape, size_t length, const std::vector<MediaSpan>& spans = {}) {
    RandomPlan model(shape);
    const RandomMedia media(model.plan(), spans);
    const auto tokens = random_tokens(length, kVocabulary, 1);
    return relative_error(evaluate(*tested(model.plan(), length), tokens, {}, media),
                          evaluate(*make_reference_backend(model.plan(), limits_for(length)), tokens, {}, media));
  }
};

// Batch invariance: a prompt's logits must have the same bits for any chunk sizes, batch neighbours and thread count.
class SameLogitsTest : public OpTest {
 protected:
  static void expect_batch_invariance(const PlanShape& shape, size_t length) {
    RandomPlan model(shape);
    const auto tokens = random_tokens(length, kVocabulary, 2);
    const std::vector<float> whole = evaluate(*tested(model.plan(), length, 1), tokens);
    ASSERT_TRUE(std::ranges::all_of(whole, [](float logit) { return std::isfinite(logit); }));
    for (const size_t threads : kSanitized || !GetParam().has_threads ? Sizes{3} : Sizes{1, 2, 3}) {
      SCOPED_TRACE(testing::Message() << threads << " threads");
      const auto backend = tested(model.plan(), length, threads);
      EXPECT_TRUE(same_bits(evaluate(*backend, tokens), whole));
      EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {7, 1, 33, 2, 65, 19}}), whole));
      EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {1}}), whole));
      EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {45, 1, 3}, .neighbours = 2}), whole));
      EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {50}, .first_output = length - 2}),
                            std::span(whole).last(2 * kVocabulary)));
    }
  }
};

TEST_P(OpTest, MatchesTheReferenceInFloats) {
  EXPECT_LT(error_of({}, short_if_sanitized(kLength)), 1e-5);
  EXPECT_LT(
      error_of({.types = {BlockType::f16, BlockType::bf16}, .width = 50, .hidden_width = 301}, short_if_sanitized(70)),
      float_limit(CacheType::bf16));
}

TEST_P(OpTest, MatchesTheReferenceWithAWindow) {
  for (const size_t window : unless_sanitized<Sizes>({1, 50, 300}, {50})) {
    PlanShape shape = with_cache(CacheType::f32, CacheType::f32);
    shape.kv_cache.window = window;
    EXPECT_LT(error_of(shape, kLength), 1e-5) << window;
  }
}

TEST_P(OpTest, AnEncoderMatchesTheReferenceAndIgnoresItsNeighbours) {
  PlanShape shape = with_cache(CacheType::f32, CacheType::f32);
  shape.is_causal = false;
  EXPECT_LT(error_of(shape, kSegment + 9), 1e-5);

  RandomPlan model(shape);
  auto tokens = random_tokens(short_if_sanitized(kSegment + 9), kVocabulary, 2);
  const auto backend = tested(model.plan(), tokens.size(), 3);
  const std::vector<float> alone = evaluate(*tested(model.plan(), tokens.size(), 1), tokens);
  EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.neighbours = 2}), alone));
  tokens.pop_back();
  EXPECT_NE(evaluate(*backend, tokens).front(), alone.front()) << "the first token sees the last";
}

// A plan has 14 matrices, so three plans hold all types.
inline std::vector<PlanShape> all_weight_types() {
  PlanShape wide{
      .types = {}, .width = 256, .hidden_width = 256, .kv_cache = {2, {64, CacheType::f32}, {64, CacheType::f32}}};
  std::vector shapes{wide, wide};
  size_t count = 0;
  for (const BlockType type : all_but_low_bit_types()) {
    std::vector<BlockType>& types = shapes[count++ % 2].types;
    types.insert(types.begin(), type);
  }
  wide.types.assign(kLowBitTypes.begin(), kLowBitTypes.end());
  shapes.push_back(wide);
  return shapes;
}

// Each of the nine matmuls between a token and its logits adds an error of up to 0.7%, and the errors add in
// quadrature.
TEST_P(OpTest, MatchesTheReferenceWithAllWeightTypesMixed) {
  for (const PlanShape& shape : all_weight_types()) EXPECT_LT(error_of(shape, short_if_sanitized(20)), 0.021);
}

TEST_P(OpTest, MatchesTheReferenceWithExperts) {
  EXPECT_LT(error_of({.expert_count = 3}, short_if_sanitized(70)), 1e-5);
  EXPECT_LT(error_of({.layer_count = unless_sanitized<size_t>(2, 1), .expert_count = 37}, short_if_sanitized(70)),
            1e-5);
}

TEST_P(OpTest, MatchesTheReferenceWithTheRarerOps) {
  EXPECT_LT(error_of({.expert_count = 5, .has_extras = true}, short_if_sanitized(kSegment + 9)), 1e-5);
  for (const PlanShape& shape : recurrent_shapes()) EXPECT_LT(error_of(shape, short_if_sanitized(70)), 1e-5);
}

TEST_P(OpTest, MlaMatchesTheReferenceWithinRoundingError) {
  for (const CacheType type : kCacheTypes) {
    if (kSanitized && GetParam().compiles_cache_type_pairs && type != CacheType::q8_0) continue;
    PlanShape shape = with_cache(type, type, 96, 96);
    shape.kv_cache.is_latent = true;
    EXPECT_LT(error_of(shape, 70), std::sqrt(2) * rounding_error(type)) << name_of(type);
  }
}

TEST_P(OpTest, RecurrentStatesResumeExactlyFromSnapshotsAndReplays) {
  const auto tokens = random_tokens(40, kVocabulary, 6);
  const std::array pages{PageId{0}};
  for (PlanShape shape : recurrent_shapes()) {
    if (kSanitized) shape.layer_count = 1;
    RandomPlan model(shape);
    const auto backend = tested(model.plan(), 40);
    const std::vector<float> expected = evaluate(*backend, tokens, {.first_output = 39});
    const auto rest_from = [&](size_t first, PageId state, std::span<const Replay> replays,
                               std::span<const PageCopy> copies) {
      const samovar::Run run{.tokens = std::span(tokens).subspan(first),
                             .first_slot = first,
                             .page_table = pages,
                             .output_count = 1,
                             .state = state};
      backend->submit({copies, {&run, 1}, replays});
      return backend->wait()[0];
    };
    const std::array saves{StateSnapshot{2, PageId{1}}, StateSnapshot{20, PageId{2}}};
    const samovar::Run start{.tokens = std::span(tokens).first(26),
                             .page_table = pages,
                             .output_count = 7,
                             .saves = saves,
                             .draft_count = 6};
    backend->submit({.runs = {&start, 1}});
    backend->wait();
    EXPECT_TRUE(same_bits(rest_from(24, PageId{0}, std::array{Replay{PageId{0}, 0, 4}}, {}), expected));
    EXPECT_TRUE(same_bits(rest_from(20, PageId{2}, {}, {}), expected));
    EXPECT_TRUE(
        same_bits(rest_from(2, PageId{0}, {}, std::array{PageCopy{PageId{1}, PageId{0}, Group::state}}), expected));
  }
}

TEST_P(OpTest, MatchesTheReferenceWithScales) {
  const auto error_with = [&](BlockType type, size_t rows, size_t columns) {
    return error_of({.types = {type}, .hidden_width = 320, .scaling = TileScales{nullptr, rows, columns}}, 9);
  };
  EXPECT_LT(error_with(BlockType::f8_e4m3, 1000, 1000), float_limit(CacheType::f16));
  EXPECT_LT(error_with(BlockType::f8_e4m3, 20, 48), float_limit(CacheType::f16));
  EXPECT_LT(error_with(BlockType::nvfp4, 1, 1000), 0.021);
}

TEST_P(OpTest, EveryPairOfCacheTypesMatchesTheReferenceWithinRoundingError) {
  const bool takes_few_pairs = kSanitized || GetParam().compiles_cache_type_pairs;
  for (const CacheType keys : kCacheTypes) {
    for (const CacheType values : kCacheTypes) {
      if (takes_few_pairs && index_of(values) != (index_of(keys) + 3) % kCacheTypes.size()) continue;
      EXPECT_LT(error_of(with_cache(keys, values), 70), std::hypot(rounding_error(keys), rounding_error(values)))
          << name_of(keys) << " " << name_of(values);
    }
  }
}

TEST_P(OpTest, EveryCacheTypeServesEveryHeadSize) {
  const auto sizes = unless_sanitized<std::vector<std::pair<size_t, size_t>>>(
      {{8, 24}, {64, 80}, {80, 64}, {96, 128}, {192, 96}, {256, 512}, {512, 256}}, {{8, 24}, {80, 80}, {512, 512}});
  for (const CacheType type : kCacheTypes) {
    for (const auto& [keys, values] : sizes) {
      EXPECT_LT(error_of(with_cache(type, type, keys, values), keys > 80 ? short_if_sanitized(35) : 35),
                std::sqrt(2) * rounding_error(type))
          << name_of(type) << " " << keys;
    }
  }
}

TEST_P(OpTest, Fp8CacheScalesShiftTheRepresentableRange) {
  PlanShape shape = with_cache(CacheType::f8_e4m3, CacheType::f8_e4m3);
  shape.kv_cache.keys.fp8_scale = 0.03F;
  shape.kv_cache.values.fp8_scale = 0.07F;
  EXPECT_LT(error_of(shape, 70), std::sqrt(2) * rounding_error(CacheType::f8_e4m3));
  if (!GetParam().has_real_pages) return;
  shape.kv_cache.values.fp8_scale = 1e-4F;
  EXPECT_GT(error_of(shape, 70), 0.1) << "values should saturate";
}

TEST_P(SameLogitsTest, SameTokensGiveSameLogitsWithAllWeightTypes) {
  for (const PlanShape& shape : all_weight_types()) expect_batch_invariance(shape, short_if_sanitized(70));
}

TEST_P(SameLogitsTest, SameTokensGiveSameLogitsWithExperts) {
  expect_batch_invariance({.types = {BlockType::q4_0, BlockType::q8_0, BlockType::f16}, .expert_count = 9}, 130);
}

TEST_P(SameLogitsTest, SameTokensGiveSameLogitsWithTheRarerOps) {
  expect_batch_invariance({.expert_count = 5, .has_extras = true}, short_if_sanitized(70));
  for (const PlanShape& shape : recurrent_shapes()) expect_batch_invariance(shape, short_if_sanitized(70));
}

TEST_P(SameLogitsTest, SameTokensGiveSameLogitsWithEveryCacheType) {
  for (const CacheType type : kCacheTypes) {
    SCOPED_TRACE(name_of(type));
    expect_batch_invariance(with_cache(type, type), unless_sanitized(kLength, kSegment + 9));
  }
}

TEST_P(SameLogitsTest, SameTokensGiveSameLogitsWithAWindow) {
  for (const CacheType type : {CacheType::f16, CacheType::q5_0}) {
    PlanShape shape = with_cache(type, type);
    shape.kv_cache.window = 270;
    expect_batch_invariance(shape, kLength);
  }
}

TEST_P(SameLogitsTest, BothSidesOfTheBatchSizeSwitchGiveTheSameBits) {
  const auto tokens = random_tokens(300, kVocabulary, 3);
  for (const CacheType type : kCacheTypes) {
    RandomPlan model(with_cache(type, type, 64, 80));
    EXPECT_TRUE(same_bits(evaluate(*tested(model.plan(), tokens.size(), 2, 1), tokens),
                          evaluate(*tested(model.plan(), tokens.size(), 2, SIZE_MAX), tokens)))
        << name_of(type);
  }
}

TEST_P(OpTest, HiddenSlotsDoNotAffectTheLogits) {
  constexpr size_t kPoison = kVocabulary - 1;
  const auto without_poison = [](std::vector<float> logits) {
    for (size_t i = kPoison; i < logits.size(); i += kVocabulary) logits[i] = 0;
    return logits;
  };
  for (const CacheType type : kCacheTypes) {
    RandomPlan model(with_cache(type, type));
    model.poison(kPoison);
    auto tokens = random_tokens(100, kPoison, 4);
    const auto backend = tested(model.plan(), tokens.size());
    const std::vector<float> clean = without_poison(evaluate(*backend, tokens, {.chunks = {9}}));

    evaluate(*backend, std::vector(tokens.size(), id_at<TokenId>(kPoison)), {.chunks = {9}});
    EXPECT_TRUE(same_bits(without_poison(evaluate(*backend, tokens, {.chunks = {9}})), clean)) << name_of(type);

    tokens[70] = id_at<TokenId>(kPoison);
    const std::vector<float> poisoned = without_poison(evaluate(*backend, tokens));
    EXPECT_TRUE(same_bits(std::span(poisoned).first(70 * kVocabulary), std::span(clean).first(70 * kVocabulary)))
        << name_of(type);
    EXPECT_TRUE(std::isnan(poisoned[99 * kVocabulary])) << name_of(type) << " must show a NaN that it may see";
  }
}

// Pictures at the start, side by side, across the start of a segment and longer than a tile of queries, and at the end.
constexpr size_t kPicturesLength = kSegment + 50;
inline std::vector<MediaSpan> awkward_pictures() {
  return {{0, 6, 3}, {40, 12, 2}, {52, 9}, {200, 77, 11}, {kPicturesLength - 4, 4, 2}};
}

inline PlanShape seeing_pictures(CacheType type, std::optional<size_t> window = {}) {
  PlanShape shape = with_cache(type, type);
  shape.layer_count = 2;
  shape.kv_cache.window = window;
  shape.sees_pictures = true;
  return shape;
}

// As in SigLIP, neither a patch nor the MLP is a multiple of 32 wide.
inline PlanShape tower_of(BlockType type, size_t head_size, CacheType cache = CacheType::f32) {
  return {.types = {type},
          .hidden_width = 80,
          .head_count = 2,
          .kv_cache = {2, {head_size, cache}, {head_size, cache}},
          .patch_width = 588};
}

TEST_P(OpTest, ADecoderWithPicturesMatchesTheReference) {
  EXPECT_LT(error_of(seeing_pictures(CacheType::f32), kPicturesLength, awkward_pictures()), 1e-5);
  EXPECT_LT(error_of(seeing_pictures(CacheType::f32, 30), kPicturesLength, awkward_pictures()), 1e-5);
}

TEST_P(OpTest, WholeSpansAreSeenByTheirOwnRowsAndByNoEarlierOnes) {
  RandomPlan model(seeing_pictures(CacheType::f16));
  RandomMedia media(model.plan(), {{5, 10}, {15, 10}});
  const auto tokens = random_tokens(30, kVocabulary, 1);
  const auto backend = tested(model.plan(), tokens.size());
  const std::vector<float> before = evaluate(*backend, tokens, {}, media);
  media.rows(1)[9 * model.plan().media_width] = NAN;
  const std::vector<float> after = evaluate(*backend, tokens, {}, media);
  EXPECT_TRUE(same_bits(std::span(after).first(15 * kVocabulary), std::span(before).first(15 * kVocabulary)));
  EXPECT_TRUE(std::isnan(after[15 * kVocabulary])) << "a span's first row sees its last";
}

TEST_P(SameLogitsTest, WholeSpansGiveSameLogitsWhereverARunBegins) {
  const auto tokens = random_tokens(kPicturesLength, kVocabulary, 2);
  for (const PlanShape& shape : {seeing_pictures(CacheType::f16), seeing_pictures(CacheType::q8_0, 30)}) {
    RandomPlan model(shape);
    const RandomMedia media(model.plan(), awkward_pictures());
    const std::vector<float> whole = evaluate(*tested(model.plan(), tokens.size(), 1), tokens, {}, media);
    ASSERT_TRUE(std::ranges::all_of(whole, [](float logit) { return std::isfinite(logit); }));
    const auto backend = tested(model.plan(), tokens.size(), 3);
    EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {{7, 1, 33, 2, 65, 19}, 2}, media), whole));
    EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {203, 73, 1}, .first_output = 260}, media),
                          std::span(whole).subspan(260 * kVocabulary)));
  }
}

TEST_P(OpTest, ATowerMatchesTheReference) {
  const std::vector<MediaSpan> tile{{0, 70, 10}};
  EXPECT_LT(error_of(tower_of(BlockType::f32, 72), 70, tile), 1e-5);
  EXPECT_LT(error_of(tower_of(BlockType::f32, 72), 6, {{0, 6, 2}}), 1e-5);
  if (kSanitized) return;
  EXPECT_LT(error_of(tower_of(BlockType::f16, 64), 70, tile), tower_limit(CacheType::f16));
  EXPECT_LT(error_of(tower_of(BlockType::bf16, 80), 70, tile), tower_limit(CacheType::bf16));
  EXPECT_LT(error_of(tower_of(BlockType::q8_0, 72, CacheType::f16), 70, tile), 0.021);
}

// Gemma's tower has activations beyond f16's range.
TEST_P(OpTest, AProjectorTakesRowsOfAnyMagnitudeAndHasNoPages) {
  for (const auto& [type, limit] : {std::pair{BlockType::f16, tower_limit(CacheType::f16)}, {BlockType::q8_0, 0.021}}) {
    RandomPlan model({.types = {type}, .layer_count = 0, .width = kTopLogits + 8, .patch_width = 96});
    const RandomMedia media(model.plan(), {{0, 70}}, 1e6);
    const std::vector<TokenId> tokens(70);
    const auto backend = tested(model.plan(), tokens.size());
    const std::vector<float> whole = evaluate(*backend, tokens, {}, media);
    EXPECT_LT(relative_error(whole, evaluate(*make_reference_backend(model.plan(), limits_for(70)), tokens, {}, media)),
              limit);
    EXPECT_TRUE(same_bits(evaluate(*backend, tokens, {.chunks = {1, 9, 60}}, media), whole));
    EXPECT_TRUE(!GetParam().has_real_pages || backend->page_bytes(Group::full) == 0);
  }
}

// Evaluates tokens from `first_slot` on, using pages 0 and 1. Returns the last token's logits.
inline std::vector<float> run_from(Backend& backend, std::span<const TokenId> tokens, size_t first_slot) {
  static constexpr std::array kPages{PageId{0}, PageId{1}};
  const std::vector<Run> runs{{.tokens = tokens, .first_slot = first_slot, .page_table = kPages, .output_count = 1}};
  backend.submit({.runs = runs});
  const std::span<const float> logits = backend.wait()[0];
  return {logits.begin(), logits.end()};
}

TEST_P(OpTest, ExportedPagesHaveNoStaleDataAndGiveTheSameLogitsOnImport) {
  if (!GetParam().has_real_pages) GTEST_SKIP();
  const auto tokens = random_tokens(12, kVocabulary, 1);
  const std::span<const TokenId> start = std::span(tokens).first(11);
  for (const CacheType type : kCacheTypes) {
    SCOPED_TRACE(name_of(type));
    PlanShape shape = with_cache(type, type);
    shape.recurrence = ops::Recur{ops::Recur::Rule::delta, 2, 1, 16, 16};
    RandomPlan model(shape);
    const auto fresh = tested(model.plan(), kPageTokens);
    const auto used = tested(model.plan(), kPageTokens);
    const auto importer = tested(model.plan(), kPageTokens);
    run_from(*used, random_tokens(20, kVocabulary, 2), 0);
    run_from(*used, start, 0);
    run_from(*fresh, start, 0);
    for (const Group group : {Group::full, Group::state}) {
      const std::vector<std::byte> bytes = exported(*used, group, start.size());
      EXPECT_TRUE(bytes == exported(*fresh, group, start.size()));
      importer->import_page(group, PageId{0}, bytes);
    }
    EXPECT_TRUE(
        same_bits(run_from(*importer, std::span(tokens).last(1), 11), run_from(*fresh, std::span(tokens).last(1), 11)));
  }
}

}  // namespace samovar::test
