#include "backends/cpu/profiler.h"

#include <algorithm>
#include <cstring>

#include "base/overloaded.h"
#include "base/platform.h"
#include "base/sizes.h"
#include "base/strings.h"

namespace samovar::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kBytesToRead = kGiB;  // far more than any processor's cache
constexpr size_t kMultiplications = 500'000'000;
constexpr int kTrials = 7;

double shortest_time(ThreadTeam& team, const std::function<void(size_t member)>& job) {
  std::chrono::duration<double> shortest = std::chrono::hours(1);
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = Clock::now();
    team.run(job);
    shortest = std::min<std::chrono::duration<double>>(shortest, Clock::now() - start);
  }
  return shortest.count();
}

double measure_memory(const Kernels& kernels, ThreadTeam& team) {
  const size_t part_bytes = std::min<uint64_t>(kBytesToRead, available_memory() / 2) / team.size();
  const Region memory(part_bytes * team.size());
  team.run([&](size_t member) { std::memset(memory.at(member * part_bytes), 1, part_bytes); });
  return static_cast<double>(part_bytes * team.size()) /
         shortest_time(team, [&](size_t member) { kernels.read_memory(memory.at(member * part_bytes), part_bytes); });
}

std::string name_of(const Plan& plan, const MatmulStage& stage) {
  if (!stage.matmuls.front().out) return "logits";
  std::string name;
  for (const Matmul& matmul : stage.matmuls) {
    append_with_separator(name, ", ", short_name(plan[matmul.main.matrix.weight].tensor->name));
    if (matmul.multiplier)
      append_with_separator(name, ", ", short_name(plan[matmul.multiplier->matrix.weight].tensor->name));
    if (matmul.expert) break;
  }
  return name;
}

}  // namespace

Profiler::Profiler(const Workspace& workspace, ThreadTeam& team, Profile& profile)
    : workspace_(workspace), profile_(profile) {
  profile.bytes_per_second = measure_memory(workspace_.kernels, team);
  for (size_t kind = 0; kind < multiplications_per_second_.size(); ++kind) {
    multiplications_per_second_[kind] =
        static_cast<double>(kMultiplications * team.size()) / shortest_time(team, [&](size_t /*member*/) {
          workspace_.kernels.multiply_at_peak(static_cast<OperandType>(kind), kMultiplications);
        });
  }
  const Overloaded name{[&](const MatmulStage& stage) { return name_of(workspace_.plan, stage); },
                        [](const AttentionStage&) { return std::string("attention"); },
                        [](const KvWriteStage&) { return std::string("cache write"); },
                        [](const StateStage&) { return std::string("recurrent states"); },
                        [](const auto&) { return std::string("norms, RoPE, rounding"); }};
  for (const Stage& stage : workspace_.program.stages) names_.push_back(std::visit(name, stage));
}

void Profiler::add(Cost& cost, OperandType operand_type, size_t multiplications) const {
  cost.multiplications += static_cast<double>(multiplications);
  cost.multiplying_seconds +=
      static_cast<double>(multiplications) / multiplications_per_second_[index_of(operand_type)];
}

Profiler::Cost Profiler::cost_of(const MatmulStage& stage) const {
  Cost cost;
  for (const Matmul& matmul : stage.matmuls) {
    const size_t rows = workspace_.rows_for(matmul).size();
    for (const Operand* operand : {&matmul.main, matmul.multiplier ? &*matmul.multiplier : nullptr}) {
      if (operand == nullptr || rows == 0) continue;
      const Weight& matrix = workspace_.plan[operand->matrix.weight];
      cost.bytes += static_cast<double>(matrix.rows * matrix.row_bytes());
      add(cost, operand->kernels.operand_type, rows * matrix.rows * matrix.columns);
    }
  }
  return cost;
}

Profiler::Cost Profiler::cost_of(const AttentionStage& stage) const {
  const PageLayout& layout = workspace_.program.kv_caches[index_of(stage.op.kv_cache)];
  const KvCache& kv_cache = layout.kv_cache;
  Cost cost;
  for (const Run& run : workspace_.runs) {
    const size_t end = run.first_slot + run.tokens.size();
    const size_t first = stage.rows == Rows::all ? run.first_slot : end - run.output_count;
    if (first == end) continue;
    const size_t slots = end - kv_cache.first_visible(first);
    cost.bytes +=
        static_cast<double>(slots * kv_cache.head_count * (layout.key_bytes + layout.value_bytes)) / kPageTokens;
    size_t pairs = 0;
    for (size_t slot = first; slot < end; ++slot)
      pairs += stage.op.head_count * (slot + 1 - kv_cache.first_visible(slot));
    add(cost, layout.keys.operand_type, pairs * kv_cache.keys.size);
    add(cost, layout.values.operand_type, pairs * kv_cache.values.size);
  }
  return cost;
}

// A state is read and written once for each run. For each token, Mamba multiplies each number of the state three times,
// and the delta rule four times.
Profiler::Cost Profiler::cost_of(const StateStage& stage) const {
  const auto* recur = std::get_if<ops::Recur>(&stage.op);
  const size_t times = recur == nullptr ? 1 : recur->rule == ops::Recur::Rule::delta ? 4 : 3;
  const size_t bytes = stage.tile_count * stage.tile_bytes;
  Cost cost;
  cost.bytes = static_cast<double>(2 * bytes * workspace_.runs.size());
  add(cost, OperandType::floats, times * bytes / sizeof(float) * workspace_.rows.size());
  return cost;
}

void Profiler::enter(const Stage* stage) {
  if (const Stage* ended = std::exchange(stage_, stage)) {
    const std::chrono::duration<double> time = Clock::now() - since_;
    OpTime& op = profile_[names_[ended - workspace_.program.stages.data()]];
    const Cost cost = std::visit([&](const auto& kind) { return cost_of(kind); }, *ended);
    op.seconds += time.count();
    op.bytes += cost.bytes;
    op.multiplications += cost.multiplications;
    op.min_seconds += std::max(cost.bytes / profile_.bytes_per_second, cost.multiplying_seconds);
  }
  since_ = Clock::now();
}

}  // namespace samovar::cpu
