#include "backends/cpu/row_runner.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/panels.h"
#include "base/sizes.h"

namespace samovar::cpu {
namespace {

constexpr size_t kTaskRows = 2;
constexpr size_t kTaskRoutedRows = 16;

// The arguments of one row op on one row.
struct RowCall {
  Workspace& workspace;
  const RowOp& op;
  size_t row;
  EmbeddingScratch& scratch;
  const float* in;
  float* out;  // may be the same as an input
};

void apply_to_row(const row_ops::Embed& embed, const RowCall& call) {
  const StepRow& row = call.workspace.rows[call.row];
  const Weight& table = call.workspace.plan[embed.op.table];
  const std::optional<size_t> found = table_row(call.workspace.plan, embed.op, *row.run, row.slot);
  const std::span out(call.out, call.op.width);
  if (!found) {
    std::ranges::fill(out, 0.F);
    return;
  }
  const size_t index = *found;
  if (!embed.tied) return call.scratch.reader.decode(table, index, out);

  const size_t panel_rows = call.workspace.kernels.panel_rows;
  const Panel panel = call.workspace.panel(*embed.tied, index / panel_rows);
  const std::span blocks(call.scratch.blocks.data(), table.row_bytes());
  PanelLayout(table, call.workspace.kernels).unpack(panel, index % panel_rows, blocks);
  dequantize_blocks(table.type, blocks, out);
}

void apply_to_row(const row_ops::ReadMedia& read, const RowCall& call) {
  const StepRow& row = call.workspace.rows[call.row];
  if (const float* media = media_row(call.workspace.plan, *row.run, row.slot)) {
    std::copy_n(media + read.first_column, call.op.width, call.out);
  } else if (read.has_input) {
    std::memmove(call.out, call.in, call.op.width * sizeof(float));
  } else {
    std::fill_n(call.out, call.op.width, 0.F);
  }
}

void apply_to_row(const ops::Clamp& clamp, const RowCall& call) {
  std::transform(call.in, call.in + call.op.width, call.out,
                 [=](float value) { return std::clamp(value, clamp.min, clamp.max); });
}

void apply_to_row(const row_ops::Add& add, const RowCall& call) {
  call.workspace.kernels.add(call.in, call.workspace.row_of(add.other, call.row), call.op.width, call.out);
}

void apply_to_row(const ops::Scale& scale, const RowCall& call) {
  call.workspace.kernels.scale(call.in, scale.factor, call.op.width, call.out);
}

void apply_to_row(const row_ops::Gate& gate, const RowCall& call) {
  const float* gates = call.workspace.row_of(gate.gates, call.row);
  if (!gate.is_scalar) return call.workspace.kernels.gate(gates, gate.activation, call.in, call.op.width, call.out);
  float factor = 1;
  call.workspace.kernels.gate(gates, gate.activation, &factor, 1, &factor);
  call.workspace.kernels.scale(call.in, factor, call.op.width, call.out);
}

void apply_to_row(const row_ops::Copy& copy, const RowCall& call) {
  for (size_t section = 0; section < copy.section_count; ++section) {
    std::memmove(call.out + copy.to + section * copy.to_step, call.in + copy.from + section * copy.from_step,
                 copy.size * sizeof(float));
  }
}

void apply_to_row(const row_ops::WriteOutput& /*write*/, const RowCall& call) {
  const size_t place = *call.workspace.rows[call.row].output * call.workspace.program.logit_stride;
  std::copy_n(call.in, call.op.width, call.workspace.logits.at<float>(0) + place);
}

void apply_to_row(const ops::ReadHidden& /*read*/, const RowCall& call) {
  std::copy_n(&call.workspace.hidden_inputs[call.row * call.op.width], call.op.width, call.out);
}

void apply_to_row(const ops::WriteHidden& /*write*/, const RowCall& call) {
  const size_t place = *call.workspace.rows[call.row].output * call.op.width;
  std::copy_n(call.in, call.op.width, call.workspace.hidden_outputs.at<float>(0) + place);
}

void apply_to_row(const row_ops::ReadBoundary& read, const RowCall& call) {
  std::copy_n(call.workspace.staging + call.row * call.workspace.program.staging_width + read.offset, call.op.width,
              call.out);
}

void apply_to_row(const row_ops::WriteBoundary& write, const RowCall& call) {
  std::copy_n(call.in, call.op.width,
              call.workspace.staging + call.row * call.workspace.program.staging_width + write.offset);
}

void apply_to_row(const row_ops::RecurrenceGates& gates, const RowCall& call) {
  constexpr float kMinExponent = -40;  // keeps slow subnormal numbers out of the state
  for (size_t head = 0; head < call.op.width; ++head) {
    const float x = call.in[head] + call.workspace.constant(gates.step_bias)[head];
    const float step = x > 20 ? x : std::log1p(std::exp(x));
    const float exponent = step * call.workspace.constant(gates.decay)[head];
    call.out[2 * head] = exponent < kMinExponent ? 0 : std::exp(exponent);
    call.out[2 * head + 1] = gates.rates ? sigmoid(call.workspace.row_of(*gates.rates, call.row)[head]) : step;
  }
}

void apply_to_row(const row_ops::Norm& norm, const RowCall& call) {
  NormWeights weights{.gain = call.workspace.constant(norm.gain),
                      .bias = call.workspace.constant(norm.bias),
                      .size = norm.op.size,
                      .epsilon = norm.op.epsilon,
                      .factor = norm.op.factor,
                      .centred = norm.op.kind == ops::Norm::Kind::layer};
  const bool covers_row = norm.op.gain && call.workspace.plan[*norm.op.gain].rows == call.op.width;
  for (size_t i = 0; i < call.op.width; i += weights.size) {
    call.workspace.kernels.normalize(call.in + i, weights, call.out + i);
    if (covers_row) weights.gain += weights.size;
    if (covers_row && norm.bias) weights.bias += weights.size;
  }
}

void apply_to_row(const row_ops::Angles& angles, const RowCall& call) {
  const StepRow& row = call.workspace.rows[call.row];
  call.workspace.plan[angles.table].write_angles(row.run->position_of(row.slot), call.workspace.limits.context,
                                                 call.out);
}

void apply_to_row(const row_ops::Rope& rope, const RowCall& call) {
  const size_t pairs = call.workspace.plan[rope.op.table].frequencies.size();
  if (2 * pairs < rope.op.head_size && call.in != call.out) std::copy_n(call.in, call.op.width, call.out);
  for (size_t head = 0; head < call.op.width; head += rope.op.head_size) {
    call.workspace.kernels.rope(call.in + head, call.workspace.row_of(rope.angles, call.row), pairs, call.out + head);
  }
}

void apply_to_row(const row_ops::Route& route, const RowCall& call) {
  route_top_k({call.in, call.op.width}, route.op, call.workspace.constant(route.bias),
              call.workspace.routing.choices(call.row, route.op.top_k));
}

void apply_to_row(const row_ops::CombineExperts& combine, const RowCall& call) {
  std::fill_n(call.out, call.op.width, 0.F);
  for (const ExpertChoice& choice : call.workspace.routing.choices(call.row, combine.top_k)) {
    call.workspace.kernels.add_scaled(call.workspace.row_of(combine.routed, choice.routed_row), choice.gate_weight,
                                      call.op.width, call.out);
  }
}

void apply_to_row(const row_ops::PrepareInput& prepare, const RowCall& call) {
  const MatmulInput input{call.workspace.inputs.at(prepare.input), call.op.width,
                          call.workspace.rows_for(call.op.rows).size()};
  prepare.kernels.prepare_input(call.in, input,
                                call.op.rows == Rows::all ? call.row : *call.workspace.rows[call.row].output);
}

}  // namespace

RowRunner::RowRunner(Workspace& workspace)
    : workspace_(workspace),
      scratch_(workspace.thread_count, {WeightReader(workspace.program.table_width),
                                        std::vector<std::byte>(workspace.program.table_width * sizeof(float))}) {}

Work RowRunner::begin(const RowStage& /*stage*/) const {
  const size_t count = divide_up(workspace_.rows.size(), kTaskRows);
  return {count, count == 1};
}

void RowRunner::run(const RowStage& stage, size_t member, size_t task) {
  for (size_t row = task * kTaskRows; row < std::min((task + 1) * kTaskRows, workspace_.rows.size()); ++row) {
    for (const RowOp& op : stage.ops) {
      if (op.rows == Rows::outputs && !workspace_.rows[row].output) continue;
      const RowCall call{
          workspace_, op, row, scratch_[member], workspace_.row_of(op.in, row), workspace_.row_of(op.out, row)};
      std::visit([&](const auto& kind) { apply_to_row(kind, call); }, op.kind);
    }
  }
}

Work RowRunner::begin(const MoeDispatchStage& stage) {
  if (stage.gathers) workspace_.routing.sort_by_expert(workspace_.rows_for(stage.rows), stage.top_k);
  const size_t count = divide_up(workspace_.routing.size(), kTaskRoutedRows);
  return {count, count <= 1};
}

void RowRunner::run(const MoeDispatchStage& stage, size_t /*member*/, size_t task) const {
  const MoeRouting& routing = workspace_.routing;
  for (size_t row = task * kTaskRoutedRows; row < std::min((task + 1) * kTaskRoutedRows, routing.size()); ++row) {
    const float* values = workspace_.row_of(stage.in, stage.gathers ? routing.source(row) : row);
    for (const row_ops::PrepareInput& prepare : stage.input_formats) {
      prepare.kernels.prepare_input(values, {workspace_.inputs.at(prepare.input), stage.width, routing.size()}, row);
    }
  }
}

}  // namespace samovar::cpu
