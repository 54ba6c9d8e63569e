// Lowers the ops that keep a recurrent state. Draft tokens must not change the state before they
// are accepted. So their input rows are saved in buffers called journals, and the next step replays the accepted ones.
#include "backends/gpu/kernels.h"

namespace samovar::gpu {
namespace {

constexpr size_t kMaxKeySize = 256;  // the kernel keeps the state in registers

BufferId journal_of(Builder& builder, size_t which) {
  const uint width = narrow(builder.input_width(which));
  const BufferId journal = builder.add_buffer({builder.limits.draft_rows * row_stride(width) * sizeof(float)});
  add_copy(builder, {kDraftRows, 1, width, {width}, {width}}, builder.input(which), journal);
  return journal;
}

struct StateOp {
  StatePipeline kernel;
  StateArguments arguments;
  size_t state_floats;
  size_t input_count;  // input bindings that the kernel declares
  std::vector<BufferId> constants;
};

void add_state_op(Builder& builder, StateOp op) {
  size_t& page_bytes = builder.program.page_bytes.state;
  op.arguments.offset = narrow(page_bytes / sizeof(float));
  page_bytes += round_up(op.state_floats, 4) * sizeof(float);
  const BufferId result = builder.unfused_result().floats;

  const auto stage_for = [&](uint count_index, BufferId runs, const std::function<BufferId(size_t)>& input) {
    std::vector<Binding> bindings{written(result), {runs}, {BufferId::saves}, {BufferId::order}};
    for (size_t i = 0; i < op.input_count; ++i)
      bindings.push_back({i < builder.op().inputs.size() ? input(i) : BufferId::nothing});
    for (const BufferId buffer : op.constants) bindings.push_back({buffer});
    bindings.push_back(written(BufferId::pages));
    const KernelId kernel = builder.kernel(op.kernel.pipeline, bindings);
    op.arguments.count_index = count_index;
    return [kernel, op](const StepShape& step) {
      const StateArguments& arguments = op.arguments;
      const Grid grid{divide_up(arguments.value_size, op.kernel.values), arguments.head_count,
                      step.counts[arguments.count_index]};
      const Work work{static_cast<double>(2 * grid.z * op.state_floats * sizeof(float)),
                      static_cast<double>(4 * std::max(grid.z, step.counts[kAllRows]) * op.state_floats)};
      return Launches{{kernel, arguments, grid, work}};
    };
  };
  builder.stage(stage_for(kStateRuns, BufferId::state_runs, [&](size_t i) { return builder.input(i); }));
  if (builder.limits.draft_rows == 0) return;
  builder.program.replay_stages.emplace_back(
      stage_for(kReplays, BufferId::replays, [&](size_t i) { return journal_of(builder, i); }));
}

}  // namespace

void add_stages(Builder& builder, const ops::Delay& /*delay*/) {
  const size_t channels = builder.op().width;
  add_state_op(builder, {.kernel = {{"convolve", {1}}, kStateLanes},
                         .arguments = {.head_count = 1, .value_size = narrow(channels), .is_delay = 1},
                         .state_floats = channels,
                         .input_count = 1,
                         .constants = {BufferId::nothing, BufferId::nothing}});
}

void add_stages(Builder& builder, const ops::Convolve& convolve) {
  const size_t kept = builder.plan[convolve.taps].columns - 1;
  const size_t channels = builder.op().width;
  add_state_op(
      builder,
      {.kernel = {{"convolve", {narrow(kept)}}, kStateLanes},
       .arguments = {.head_count = 1, .value_size = narrow(channels), .has_bias = flag(convolve.bias.has_value())},
       .state_floats = kept * channels,
       .input_count = 1,
       .constants = {builder.constants({convolve.taps}), builder.constants({convolve.bias})}});
}

void add_stages(Builder& builder, const ops::Recur& recur) {
  if (recur.key_size > kMaxKeySize)
    builder.mark_unsupported(fmt::format("its state has over {} dimensions", kMaxKeySize));
  add_state_op(builder, {.kernel = builder.kernels.recur(recur),
                         .arguments = {.head_count = narrow(recur.head_count),
                                       .key_head_count = narrow(recur.key_head_count),
                                       .key_size = narrow(recur.key_size),
                                       .value_size = narrow(recur.value_size),
                                       .is_delta = flag(recur.rule == ops::Recur::Rule::delta)},
                         .state_floats = builder.op().width * round_up(recur.key_size, 4),
                         .input_count = 5,
                         .constants = {builder.constants({recur.step_bias, recur.decay, recur.skip})}});
}

}  // namespace samovar::gpu
