#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/attention_runner.h"
#include "backends/cpu/kv_write_runner.h"
#include "backends/cpu/loading.h"
#include "backends/cpu/matmul_runner.h"
#include "backends/cpu/numa_layout.h"
#include "backends/cpu/profiler.h"
#include "backends/cpu/row_runner.h"
#include "backends/cpu/state_runner.h"

namespace samovar::cpu {
namespace {

Program program_for(const Plan& plan, const BackendLimits& limits, const CpuOptions& options) {
  return compile(plan, options.partition ? *options.partition : whole_partition(plan), *options.kernels, limits,
                 options.repacks);
}

// With tensor parallelism, a rank may pack its shard of a tied table for the output head, while the embedding reads the
// whole table from the mapped file. Unless those pages are released after each step, the table ends up in memory twice.
// Returns that table's bytes, or nothing if there is no such table.
std::span<const std::byte> table_held_twice(const Plan& plan, const Program& program) {
  const auto* embed = std::get_if<ops::Embed>(&plan.ops.front().kind);
  if (embed == nullptr || !program.repacks || program.matrices.empty()) return {};
  const WeightId output = program.matrices.back().weight;
  const Tensor* table = plan[embed->table].tensor;
  return output != embed->table && plan[output].tensor == table ? table->data : std::span<const std::byte>();
}

class CpuBackend final : public PartitionBackend {
 public:
  CpuBackend(const Plan& plan, const BackendLimits& limits, const CpuOptions& options)
      : workspace_(plan, *options.kernels, limits, options.thread_count, program_for(plan, limits, options)),
        team_(options.team ? options.team : std::make_shared<ThreadTeam>(options.thread_count)),
        rows_(workspace_),
        matmuls_(workspace_),
        kv_writes_(workspace_, options.watcher),
        attention_(workspace_, options.widen_from),
        states_(workspace_),
        copied_(options.copied),
        is_abandoned_(options.is_abandoned),
        table_held_twice_(table_held_twice(plan, workspace_.program)) {
    place_memory(workspace_, *team_);
    load_weights(workspace_, *team_, options.copied);
    if (options.profile != nullptr) profiler_.emplace(workspace_, *team_, *options.profile);
  }

  void begin(const StepBatch& batch) override {
    states_.replay(batch.replays, *team_);
    for (const PageCopy& copy : batch.copies) {
      std::memcpy(workspace_.page(copy.group, copy.to), workspace_.page(copy.group, copy.from),
                  workspace_.program.page_bytes[copy.group]);
    }
    if (!batch.runs.empty()) workspace_.begin_step(batch);
  }

  void run_split(size_t split, float* staging) override {
    const ThreadBinding binding = team_->bind_caller();
    workspace_.staging = staging;
    const Program& program = workspace_.program;
    for (size_t index = split == 0 ? 0 : program.split_ends[split - 1]; index < program.split_ends[split]; ++index) {
      if (profiler_) profiler_->enter(&program.stages[index]);
      std::visit([this](const auto& stage) { run(stage); }, program.stages[index]);
    }
    if (profiler_) profiler_->enter(nullptr);
    if (split == 0 && !table_held_twice_.empty()) copied_(table_held_twice_);
  }

  Logits wait() override {
    return {.first = workspace_.logits.at<float>(0),
            .stride = workspace_.program.logit_stride,
            .width = workspace_.plan.output_width(workspace_.pass),
            .hidden = workspace_.hidden_outputs.at<float>(0),
            .hidden_stride = workspace_.plan.hidden_width()};
  }

  void discard(Group group, PageId page) override {
    const size_t bytes = workspace_.program.page_bytes[group];
    workspace_.pages[group].release(index_of(page) * bytes, bytes);
  }

  size_t page_bytes(Group group) const override { return workspace_.program.page_bytes[group]; }

  void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) override {
    std::copy_n(workspace_.page(group, page), bytes.size(), bytes.begin());
    kv_writes_.blank(group, bytes.data(), slot_count);
  }

  void import_page(Group group, PageId page, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, workspace_.page(group, page));
  }

 private:
  RowRunner& runner(const RowStage& /*stage*/) { return rows_; }
  RowRunner& runner(const MoeDispatchStage& /*stage*/) { return rows_; }
  MatmulRunner& runner(const MatmulStage& /*stage*/) { return matmuls_; }
  KvWriteRunner& runner(const KvWriteStage& /*stage*/) { return kv_writes_; }
  AttentionRunner& runner(const AttentionStage& /*stage*/) { return attention_; }
  StateRunner& runner(const StateStage& /*stage*/) { return states_; }

  template <class Kind>
  void run(const Kind& stage) {
    const Work work = runner(stage).begin(stage);
    if (work.is_serial) {
      for (size_t task = 0; task < work.task_count; ++task) runner(stage).run(stage, 0, task);
      return;
    }
    team_->for_each(work.task_count, [this, &stage](size_t member, size_t task) {
      if (is_abandoned_ == nullptr || !*is_abandoned_) runner(stage).run(stage, member, task);
    });
  }

  Workspace workspace_;
  std::shared_ptr<ThreadTeam> team_;
  RowRunner rows_;
  MatmulRunner matmuls_;
  KvWriteRunner kv_writes_;
  AttentionRunner attention_;
  StateRunner states_;
  std::function<void(std::span<const std::byte>)> copied_;
  const std::atomic<bool>* is_abandoned_;
  std::span<const std::byte> table_held_twice_;
  std::optional<Profiler> profiler_;
};

}  // namespace
}  // namespace samovar::cpu

namespace samovar {

Footprint cpu_footprint(const Plan& plan, const BackendLimits& limits, const CpuOptions& options) {
  const cpu::Program program = cpu::program_for(plan, limits, options);
  size_t mapped = 0;
  for (const cpu::PackedMatrix& matrix : program.matrices) {
    if (!options.repacks) mapped += plan[matrix.weight].rows * plan[matrix.weight].row_bytes();
  }
  return {.weights = program.weight_bytes,
          .scratch = program.buffer_bytes + program.input_bytes +
                     cpu::MatmulRunner::scratch_bytes(program, *options.kernels, limits, options.thread_count) +
                     cpu::AttentionRunner::scratch_bytes(program, limits, options.thread_count) +
                     cpu::StateRunner::scratch_bytes(program, options.thread_count),
          .output = (program.logit_stride + plan.hidden_width()) * sizeof(float),
          .page = program.page_bytes,
          .mapped = mapped};
}

bool cpu_steps_read_checkpoint(const Plan& plan, const BackendLimits& limits, const CpuOptions& options) {
  const auto reads_table = [](const cpu::RowOp& op) {
    const auto* embed = std::get_if<cpu::row_ops::Embed>(&op.kind);
    return embed != nullptr && !embed->tied;
  };
  const cpu::Program program = cpu::program_for(plan, limits, options);
  return !program.repacks || std::ranges::any_of(program.stages, [&](const cpu::Stage& stage) {
    const auto* rows = std::get_if<cpu::RowStage>(&stage);
    return rows != nullptr && std::ranges::any_of(rows->ops, reads_table);
  });
}

std::unique_ptr<PartitionBackend> make_cpu_backend(const Plan& plan, const BackendLimits& limits,
                                                   const CpuOptions& options) {
  return std::make_unique<cpu::CpuBackend>(plan, limits, options);
}

}  // namespace samovar
