// The disk cache trusts that one version of the arithmetic always gives the same bytes.
#include <gtest/gtest.h>

#include <map>

#include "backends/cpu/cpu_backend.h"
#include "support/comparison.h"
#include "support/evaluation.h"
#include "support/kernel_sets.h"
#include "support/random_plan.h"
#include "support/sanitizers.h"

namespace samovar::test {
namespace {

// Never change a line. Raise kArithmeticVersion, and replace them all.
const std::map<std::pair<int, std::string_view>, uint64_t> kRecordedHashes{
    {{1, "x86-64 avx512vnni"}, 0x973654BBE865F3EBU}, {{1, "x86-64 avx512"}, 0x973654BBE865F3EBU},
    {{1, "x86-64 avxvnni"}, 0x23C7EA9523D610F0U},    {{1, "x86-64 avx2"}, 0x23C7EA9523D610F0U},
    {{1, "x86-64 portable"}, 0x2945523E818800CDU},   {{1, "arm64 i8mm"}, 0x6CFB66BE7AEE78FFU},
    {{1, "arm64 dotprod"}, 0x6CFB66BE7AEE78FFU},     {{1, "arm64 portable"}, 0x678EEB7623B0714EU},
};

#ifdef __GLIBCXX__
constexpr bool kHasRecordedWeights = true;
#else
constexpr bool kHasRecordedWeights = false;  // normal numbers are drawn in another way
#endif

uint64_t fnv1a(uint64_t hash, std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3U;
  return hash;
}

struct Sample {
  PlanShape shape;
  size_t length = 3;
};

PlanShape narrow_shape(CacheType type) {
  return {.layer_count = 1, .width = 32, .hidden_width = 32, .head_count = 2, .store = {1, {32, type}, {32, type}}};
}

std::vector<Sample> samples_of_every_kernel() {
  std::vector<Sample> samples{{narrow_shape(CacheType::f16), kSegmentSlots + 5},
                              {{.expert_count = 5, .has_extras = true}, 9}};
  for (const CacheType type : kCacheTypes) samples.push_back({narrow_shape(type), kPageTokens + 5});
  for (const auto rule : {ops::Recur::Rule::delta, ops::Recur::Rule::mamba})
    samples.push_back({{.layer_count = 1, .recurrence = ops::Recur{rule, 4, 2, 24, 40}}, 9});
  Sample& windowed = samples.emplace_back(Sample{narrow_shape(CacheType::f16), 20});
  windowed.shape.store.window = 7;

  // A layer has seven matrices, and the embedding is the eighth.
  for (size_t first = 0; first < block_formats().size(); first += 8) {
    PlanShape shape{.types = {},
                    .layer_count = 1,
                    .width = 256,
                    .hidden_width = 256,
                    .store = {1, {64, CacheType::f16}, {64, CacheType::f16}}};
    for (const BlockFormat& format :
         block_formats().subspan(first, std::min<size_t>(8, block_formats().size() - first)))
      shape.types.push_back(format.type);
    samples.push_back({shape});
  }
  return samples;
}

class StoredPagesTest : public testing::TestWithParam<Kernels> {
 protected:
  static constexpr std::array<PageId, 2> kPages{PageId{0}, PageId{1}};

  std::unique_ptr<Backend> cpu(const Plan& plan, size_t length) const {
    return make_cpu_backend(plan, limits_for(length), {1, &GetParam()});
  }

  static std::vector<float> run(Backend& backend, std::span<const TokenId> tokens, size_t first_slot) {
    const std::vector<samovar::Run> runs{
        {.tokens = tokens, .first_slot = first_slot, .page_table = kPages, .output_count = 1}};
    backend.submit({.runs = runs});
    const std::span<const float> logits = backend.wait()[0];
    return {logits.begin(), logits.end()};
  }

  static std::vector<std::byte> exported(const Backend& backend, Group group, size_t slot_count) {
    std::vector<std::byte> bytes(backend.page_bytes(group), std::byte{0xAB});
    if (!bytes.empty()) backend.export_page(group, PageId{0}, slot_count, bytes);
    return bytes;
  }
};

TEST_P(StoredPagesTest, TheArithmeticIsThatOfItsVersion) {
  if (kSanitized || !kHasRecordedWeights) GTEST_SKIP();
  uint64_t hash = 1;
  for (const Sample& sample : samples_of_every_kernel()) {
    RandomPlan model(sample.shape);
    const auto backend = cpu(model.plan(), sample.length);
    const auto tokens = random_tokens(sample.length, RandomPlan::kVocabulary, 1);
    std::vector<PageId> pages;
    for (size_t i = 0; i < divide_up(sample.length, kPageTokens); ++i) pages.push_back(id_at<PageId>(i));
    const std::vector<samovar::Run> runs{{.tokens = tokens, .page_table = pages, .output_count = 1}};
    backend->submit({.runs = runs});
    const std::span<const float> logits = backend->wait()[0];
    ASSERT_TRUE(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }));
    hash = fnv1a(hash, std::as_bytes(logits));
    for (const Group group : {Group::full, Group::state})
      hash = fnv1a(hash, exported(*backend, group, std::min(sample.length, kPageTokens)));
  }
  const std::string name = describe_device(GetParam());
  const auto recorded = kRecordedHashes.find({kArithmeticVersion, name});
  EXPECT_TRUE(recorded != kRecordedHashes.end() && recorded->second == hash)
      << "Logits or pages differ from those that users have stored. Raise kArithmeticVersion, and record "
      << fmt::format("{{{{VERSION, \"{}\"}}, 0x{:X}U}},", name, hash);
}

TEST_P(StoredPagesTest, APageHoldsNothingOfEarlierTextsAndGivesTheSameLogitsElsewhere) {
  const auto tokens = random_tokens(12, RandomPlan::kVocabulary, 1);
  const std::span<const TokenId> start = std::span(tokens).first(11);
  for (const CacheType type : kCacheTypes) {
    SCOPED_TRACE(name_of(type));
    PlanShape shape = narrow_shape(type);
    shape.recurrence = ops::Recur{ops::Recur::Rule::delta, 2, 1, 16, 16};
    RandomPlan model(shape);
    const auto fresh = cpu(model.plan(), kPageTokens);
    const auto used = cpu(model.plan(), kPageTokens);
    const auto importer = cpu(model.plan(), kPageTokens);
    run(*used, random_tokens(20, RandomPlan::kVocabulary, 2), 0);
    run(*used, start, 0);
    run(*fresh, start, 0);
    for (const Group group : {Group::full, Group::state}) {
      const std::vector<std::byte> bytes = exported(*used, group, start.size());
      EXPECT_TRUE(bytes == exported(*fresh, group, start.size()));
      importer->import_page(group, PageId{0}, bytes);
    }
    EXPECT_TRUE(same_bits(run(*importer, std::span(tokens).last(1), 11), run(*fresh, std::span(tokens).last(1), 11)));
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, StoredPagesTest, testing::ValuesIn(usable_kernels().begin(), usable_kernels().end()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace samovar::test
