// Runs the op suite on the reference back end and on each instruction set, and tests the CPU back end's weight
// repacking.
#include "backends/cpu/cpu_backend.h"
#include "backends/op_suite.h"
#include "support/kernel_sets.h"

namespace samovar::test {
namespace {

static_assert(kSegment == kSegmentSlots);

std::vector<Subject> subjects_on(std::span<const Kernels> sets) {
  std::vector<Subject> subjects;
  for (const Kernels& set : sets) {
    subjects.push_back({std::string(set.name), [kernels = &set](const Plan& plan, const BackendLimits& limits,
                                                                size_t threads, auto widen_from) {
                          return make_cpu_backend(plan, limits, {threads, kernels, widen_from});
                        }});
    subjects.back().has_int16_towers = set.in_int16(BlockType::f16).has_value();
  }
  if (kSanitized) return subjects;
  subjects.push_back({.name = "reference",
                      .make = [](const Plan& plan, const BackendLimits& limits, size_t /*threads*/,
                                 auto /*widen_from*/) { return make_reference_backend(plan, limits); },
                      .has_threads = false,
                      .has_real_pages = false});
  return subjects;
}

class RepackingTest : public testing::TestWithParam<Kernels> {
 protected:
  static void expect_same_logits_without_repacking(const PlanShape& shape) {
    RandomPlan model(shape);
    const auto tokens = random_tokens(9, kVocabulary, 5);
    const auto backend = [&](bool repacks) {
      return make_cpu_backend(model.plan(), limits_for(tokens.size()),
                              {.thread_count = 2, .kernels = &GetParam(), .repacks = repacks});
    };
    EXPECT_TRUE(same_bits(evaluate(*backend(false), tokens, {.chunks = {1, 7}}), evaluate(*backend(true), tokens)));
  }
};

TEST_P(RepackingTest, ChangesNoBit) {
  for (const PlanShape& shape : all_weight_types()) expect_same_logits_without_repacking(shape);
  expect_same_logits_without_repacking(
      {.types = {BlockType::f8_e4m3}, .expert_count = 5, .scaling = TileScales{nullptr, 20, 48}});
}

TEST(CpuBackend, SkipsAnAbandonedStepAndRunsTheNextAsUsual) {
  RandomPlan model({});
  const auto tokens = random_tokens(40, kVocabulary, 5);
  std::atomic<bool> is_abandoned = true;
  const auto backend =
      make_cpu_backend(model.plan(), limits_for(tokens.size()), {.thread_count = 2, .is_abandoned = &is_abandoned});
  const auto expected = evaluate(*make_cpu_backend(model.plan(), limits_for(tokens.size()), {}), tokens);
  EXPECT_FALSE(same_bits(evaluate(*backend, tokens), expected));
  is_abandoned = false;
  EXPECT_TRUE(same_bits(evaluate(*backend, tokens), expected));
}

INSTANTIATE_TEST_SUITE_P(Cpu, RepackingTest, testing::ValuesIn(all_kernel_sets()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cpu, OpTest, testing::ValuesIn(subjects_on(all_kernel_sets())),
                         testing::PrintToStringParamName());
// Under sanitizers these run on one set.
INSTANTIATE_TEST_SUITE_P(
    Cpu, SameLogitsTest,
    testing::ValuesIn(subjects_on(usable_kernels().first(unless_sanitized<size_t>(usable_kernels().size(), 1)))),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace samovar::test
