// Small random models, and a hash of their logits and KV pages. The disk cache relies on one version of a back end's
// arithmetic always giving the same bytes, and tests check that by comparing this hash with a recorded one.
#pragma once

#include <functional>

#include "backends/check/evaluation.h"
#include "backends/check/random_plan.h"

namespace samovar::test {

#ifdef __GLIBCXX__
constexpr bool kHasRecordedWeights = true;
#else
constexpr bool kHasRecordedWeights = false;  // std::normal_distribution differs between standard libraries
#endif

// The recorded hashes have these weight types in a sample of their own.
constexpr std::array kLowBitTypes{BlockType::iq1_s, BlockType::iq1_m, BlockType::q1_0,
                                  BlockType::q2_0,  BlockType::tq1_0, BlockType::tq2_0};

inline std::vector<BlockType> all_but_low_bit_types() {
  std::vector<BlockType> types;
  for (const BlockFormat& format : block_formats()) {
    if (std::ranges::count(kLowBitTypes, format.type) == 0) types.push_back(format.type);
  }
  return types;
}

inline uint64_t fnv1a(uint64_t hash, std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3U;
  return hash;
}

struct Sample {
  PlanShape shape;
  size_t length = 3;
};

inline PlanShape narrow_shape(CacheType type) {
  return {.layer_count = 1, .width = 32, .hidden_width = 32, .head_count = 2, .kv_cache = {1, {32, type}, {32, type}}};
}

// A sample with up to eight weight types: a layer has seven matrices, and the embedding is the eighth.
inline Sample sample_of_types(std::span<const BlockType> types) {
  return {{.types = {types.begin(), types.end()},
           .layer_count = 1,
           .width = 256,
           .hidden_width = 256,
           .kv_cache = {1, {64, CacheType::f16}, {64, CacheType::f16}}}};
}

// Samples that cover all ops, all KV cache types, and all weight types but kLowBitTypes.
inline std::vector<Sample> samples_of_every_kernel() {
  std::vector<Sample> samples{{narrow_shape(CacheType::f16), 261}, {{.expert_count = 5, .has_extras = true}, 9}};
  for (const CacheType type : kCacheTypes) samples.push_back({narrow_shape(type), kPageTokens + 5});
  for (const auto rule : {ops::Recur::Rule::delta, ops::Recur::Rule::mamba})
    samples.push_back({{.layer_count = 1, .recurrence = ops::Recur{rule, 4, 2, 24, 40}}, 9});
  Sample& windowed = samples.emplace_back(Sample{narrow_shape(CacheType::f16), 20});
  windowed.shape.kv_cache.window = 7;

  const std::vector<BlockType> types = all_but_low_bit_types();
  for (size_t first = 0; first < types.size(); first += 8)
    samples.push_back(sample_of_types(std::span(types).subspan(first, std::min<size_t>(8, types.size() - first))));
  return samples;
}

// Hashes the samples' logits and exported pages. Returns 0 if a logit is not finite.
inline uint64_t hash_of_samples(
    const std::vector<Sample>& samples,
    const std::function<std::unique_ptr<Backend>(const Plan&, const BackendLimits&)>& make) {
  uint64_t hash = 1;
  for (const Sample& sample : samples) {
    RandomPlan model(sample.shape);
    const auto backend = make(model.plan(), limits_for(sample.length));
    const auto tokens = random_tokens(sample.length, RandomPlan::kVocabulary, 1);
    std::vector<PageId> pages;
    for (size_t i = 0; i < divide_up(sample.length, kPageTokens); ++i) pages.push_back(id_at<PageId>(i));
    const std::vector<Run> runs{{.tokens = tokens, .page_table = pages, .output_count = 1}};
    backend->submit({.runs = runs});
    const std::span<const float> logits = backend->wait()[0];
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return 0;
    hash = fnv1a(hash, std::as_bytes(logits));
    for (const Group group : {Group::full, Group::state})
      hash = fnv1a(hash, exported(*backend, group, std::min(sample.length, kPageTokens)));
  }
  return hash;
}

}  // namespace samovar::test
