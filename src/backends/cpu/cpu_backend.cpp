#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/attention_runner.h"
#include "backends/cpu/kv_write_runner.h"
#include "backends/cpu/loading.h"
#include "backends/cpu/product_runner.h"
#include "backends/cpu/profiler.h"
#include "backends/cpu/row_runner.h"
#include "backends/cpu/state_runner.h"

namespace samovar::cpu {
namespace {

Program program_for(const Plan& plan, const BackendLimits& limits, const CpuOptions& options) {
  return compile(plan, options.share ? *options.share : whole_partition(plan), *options.kernels, limits,
                 options.repacks);
}

// A rank may pack its rows of a tied table for the output, and read all rows from the file. What that maps would soon
// hold the table a second time. Empty if there is no such table.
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
      : space_(plan, *options.kernels, limits, options.thread_count, program_for(plan, limits, options)),
        team_(options.team ? options.team : std::make_shared<ThreadTeam>(options.thread_count)),
        rows_(space_),
        products_(space_),
        remember_(space_, options.watcher),
        attention_(space_, options.widen_from),
        states_(space_),
        copied_(options.copied),
        table_held_twice_(table_held_twice(plan, space_.program)) {
    load_weights(space_, *team_, options.copied);
    if (options.profile != nullptr) profiler_.emplace(space_, *team_, *options.profile);
  }

  void begin(const StepBatch& batch) override {
    states_.replay(batch.replays, *team_);
    for (const PageCopy& copy : batch.copies) {
      std::memcpy(space_.page(copy.group, copy.to), space_.page(copy.group, copy.from),
                  space_.program.page_bytes[copy.group]);
    }
    if (!batch.runs.empty()) space_.begin_step(batch.runs);
  }

  void run_split(size_t turn, float* staging) override {
    space_.staging = staging;
    const Program& program = space_.program;
    for (size_t index = turn == 0 ? 0 : program.turn_ends[turn - 1]; index < program.turn_ends[turn]; ++index) {
      if (profiler_) profiler_->enter(&program.stages[index]);
      std::visit([this](const auto& stage) { run(stage); }, program.stages[index]);
    }
    if (profiler_) profiler_->enter(nullptr);
    if (turn == 0 && !table_held_twice_.empty()) copied_(table_held_twice_);
  }

  Logits wait() override {
    return {space_.logits.at<float>(0), space_.program.logit_stride, space_.plan.output_width()};
  }

  void discard(Group group, PageId page) override {
    const size_t bytes = space_.program.page_bytes[group];
    space_.pages[group].release(index_of(page) * bytes, bytes);
  }

  size_t page_bytes(Group group) const override { return space_.program.page_bytes[group]; }

  void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) override {
    std::copy_n(space_.page(group, page), bytes.size(), bytes.begin());
    remember_.blank(group, bytes.data(), slot_count);
  }

  void import_page(Group group, PageId page, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, space_.page(group, page));
  }

 private:
  RowRunner& runner(const RowStage& /*stage*/) { return rows_; }
  RowRunner& runner(const RoutedStage& /*stage*/) { return rows_; }
  ProductRunner& runner(const ProductStage& /*stage*/) { return products_; }
  KvWriteRunner& runner(const KvWriteStage& /*stage*/) { return remember_; }
  AttentionRunner& runner(const AttendStage& /*stage*/) { return attention_; }
  StateRunner& runner(const StateStage& /*stage*/) { return states_; }

  template <class Kind>
  void run(const Kind& stage) {
    const Work work = runner(stage).begin(stage);
    if (work.brief) {
      for (size_t task = 0; task < work.task_count; ++task) runner(stage).run(stage, 0, task);
      return;
    }
    team_->for_each(work.task_count,
                    [this, &stage](size_t member, size_t task) { runner(stage).run(stage, member, task); });
  }

  Workspace space_;
  std::shared_ptr<ThreadTeam> team_;
  RowRunner rows_;
  ProductRunner products_;
  KvWriteRunner remember_;
  AttentionRunner attention_;
  StateRunner states_;
  std::function<void(std::span<const std::byte>)> copied_;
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
                     cpu::ProductRunner::scratch_bytes(program, *options.kernels, limits, options.thread_count) +
                     cpu::AttentionRunner::scratch_bytes(program, limits, options.thread_count) +
                     cpu::StateRunner::scratch_bytes(program, options.thread_count),
          .output = program.logit_stride * sizeof(float),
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
