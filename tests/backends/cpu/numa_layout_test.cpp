#include "backends/cpu/numa_layout.h"

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/panels.h"
#include "backends/op_suite.h"

namespace samovar::test {
namespace {

using cpu::WeightRange;

// Node 0 has three quarters of the speed, and so the first three quarters of each stage's tasks.
ThreadPlacement on_two_nodes() { return {{{.node = 0}, {.node = 1, .speed = 0.5}, {.node = 0, .speed = 0.5}}, {0, 1}}; }

std::optional<unsigned> node_holding(std::span<const WeightRange> ranges, size_t first, size_t size) {
  const auto range = std::ranges::upper_bound(ranges, first, {}, &WeightRange::end);
  EXPECT_TRUE(range != ranges.end() && range->begin <= first && first + size <= range->end);
  return range == ranges.end() ? std::nullopt : range->node;
}

TEST(NumaLayout, EachPanelIsOnTheNodeThatStartsWithItsTaskAndExpertsAreInterleaved) {
  for (const size_t expert_count : {0, 5}) {
    RandomPlan model({.types = {BlockType::q8_0}, .expert_count = expert_count});
    const Plan& plan = model.plan();
    const Kernels& kernels = chosen_kernels();
    const BackendLimits limits = limits_for(4);
    const cpu::Workspace workspace(plan, kernels, limits, 3,
                                   cpu::compile(plan, whole_partition(plan), kernels, limits, true));
    const std::vector<WeightRange> ranges = cpu::lay_out_weights(workspace, on_two_nodes());
    EXPECT_EQ(ranges.back().end, workspace.program.weight_bytes);

    std::set<std::optional<unsigned>> seen;
    const auto expect_panel_on = [&](const cpu::Operand& operand, size_t index, std::optional<unsigned> node) {
      const PanelLayout layout(plan[operand.matrix.weight], kernels);
      const size_t first = operand.matrix.offset + index * operand.matrix.panel_stride;
      for (size_t strip = 0; strip < layout.strip_count(); ++strip)
        EXPECT_EQ(node_holding(ranges, first + strip * operand.matrix.strip_stride, layout.strip_bytes()), node);
      seen.insert(node);
    };
    for (const cpu::Stage& stage : workspace.program.stages) {
      if (!std::holds_alternative<cpu::MatmulStage>(stage)) continue;
      std::vector<std::pair<const cpu::Matmul*, size_t>> tasks;
      for (const cpu::Matmul& matmul : std::get<cpu::MatmulStage>(stage).matmuls) {
        for (size_t panel = 0; panel < matmul.panel_count; ++panel) tasks.emplace_back(&matmul, panel);
      }
      const bool has_experts =
          std::ranges::any_of(tasks, [](const auto& task) { return task.first->expert.has_value(); });
      for (size_t task = 0; task < tasks.size(); ++task) {
        const auto [matmul, panel] = tasks[task];
        const auto node = has_experts ? std::nullopt : std::optional(task < tasks.size() * 3 / 4 ? 0U : 1U);
        expect_panel_on(matmul->main, panel, node);
        if (matmul->multiplier) expect_panel_on(*matmul->multiplier, panel, node);
      }
    }
    EXPECT_EQ(seen.size(), expert_count > 0 ? 3 : 2);
  }
}

// Every machine has node 0, so naming it twice takes the whole way through the system's calls.
TEST(NumaLayout, ChangesNoBit) {
  RandomPlan model({.types = {BlockType::q8_0}, .expert_count = 5});
  const auto tokens = random_tokens(9, kVocabulary, 5);
  const auto logits_with = [&](const ThreadPlacement& placement) {
    const CpuOptions options{.thread_count = 3, .team = std::make_shared<ThreadTeam>(placement)};
    return evaluate(*make_cpu_backend(model.plan(), limits_for(tokens.size()), options), tokens, {.chunks = {1, 7}});
  };
  ThreadPlacement placement = on_two_nodes();
  placement.memory_nodes = {0, 0};
  EXPECT_TRUE(same_bits(logits_with(placement), logits_with({{{}, {}, {}}})));
}

}  // namespace
}  // namespace samovar::test
