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
  Workspace& space;
  const RowOp& op;
  size_t row;
  EmbeddingScratch& scratch;
  const float* in;
  float* out;  // may be the same as an input
};

void apply_to_row(const row_ops::Embed& embed, const RowCall& call) {
  const StepRow& row = call.space.rows[call.row];
  const Weight& table = call.space.plan[embed.op.table];
  const std::optional<size_t> found = table_row(call.space.plan, embed.op, *row.run, row.slot);
  const std::span out(call.out, call.op.width);
  if (!found) return static_cast<void>(std::ranges::fill(out, 0.F));
  const size_t index = *found;
  if (!embed.tied) return call.scratch.reader.decode(table, index, out);

  const size_t panel_rows = call.space.kernels.panel_rows;
  const Panel panel = call.space.panel(*embed.tied, index / panel_rows);
  const std::span blocks(call.scratch.blocks.data(), table.row_bytes());
  PanelLayout(table, call.space.kernels).unpack(panel, index % panel_rows, blocks);
  decode_blocks(table.type, blocks, out);
}

void apply_to_row(const row_ops::Add& add, const RowCall& call) {
  call.space.kernels.add(call.in, call.space.row_of(add.other, call.row), call.op.width, call.out);
}

void apply_to_row(const ops::Scale& scale, const RowCall& call) {
  call.space.kernels.scale(call.in, scale.factor, call.op.width, call.out);
}

void apply_to_row(const row_ops::Gate& gate, const RowCall& call) {
  const float* gates = call.space.row_of(gate.gates, call.row);
  if (!gate.is_one_number) return call.space.kernels.gate(gates, gate.activation, call.in, call.op.width, call.out);
  float factor = 1;
  call.space.kernels.gate(gates, gate.activation, &factor, 1, &factor);
  call.space.kernels.scale(call.in, factor, call.op.width, call.out);
}

void apply_to_row(const row_ops::Copy& copy, const RowCall& call) {
  for (size_t run = 0; run < copy.run_count; ++run) {
    std::memmove(call.out + copy.to + run * copy.to_step, call.in + copy.from + run * copy.from_step,
                 copy.size * sizeof(float));
  }
}

void apply_to_row(const row_ops::Emit& /*emit*/, const RowCall& call) {
  const size_t place = *call.space.rows[call.row].output * call.space.program.logit_stride;
  std::copy_n(call.in, call.op.width, call.space.logits.at<float>(0) + place);
}

void apply_to_row(const row_ops::Take& take, const RowCall& call) {
  std::copy_n(call.space.staging + call.row * call.space.program.staging_width + take.offset, call.op.width, call.out);
}

void apply_to_row(const row_ops::Give& give, const RowCall& call) {
  std::copy_n(call.in, call.op.width, call.space.staging + call.row * call.space.program.staging_width + give.offset);
}

void apply_to_row(const row_ops::Factors& factors, const RowCall& call) {
  constexpr float kForgotten = -40;  // keeps slow subnormal numbers out of the state
  for (size_t head = 0; head < call.op.width; ++head) {
    const float x = call.in[head] + call.space.constant(factors.step_bias)[head];
    const float step = x > 20 ? x : std::log1p(std::exp(x));
    const float exponent = step * call.space.constant(factors.decay)[head];
    call.out[2 * head] = exponent < kForgotten ? 0 : std::exp(exponent);
    call.out[2 * head + 1] = factors.rates ? sigmoid(call.space.row_of(*factors.rates, call.row)[head]) : step;
  }
}

void apply_to_row(const row_ops::Norm& norm, const RowCall& call) {
  NormWeights weights{.gain = call.space.constant(norm.gain),
                      .bias = call.space.constant(norm.bias),
                      .size = norm.op.size,
                      .epsilon = norm.op.epsilon,
                      .factor = norm.op.factor,
                      .centred = norm.op.kind == ops::Norm::Kind::layer};
  const bool covers_row = norm.op.gain && call.space.plan[*norm.op.gain].rows == call.op.width;
  for (size_t i = 0; i < call.op.width; i += weights.size) {
    call.space.kernels.normalize(call.in + i, weights, call.out + i);
    if (covers_row) weights.gain += weights.size;
    if (covers_row && norm.bias) weights.bias += weights.size;
  }
}

void apply_to_row(const row_ops::Angles& angles, const RowCall& call) {
  call.space.plan[angles.table].write_angles(call.space.rows[call.row].position, call.space.limits.context, call.out);
}

void apply_to_row(const row_ops::Rope& rope, const RowCall& call) {
  const size_t pairs = call.space.plan[rope.op.table].frequencies.size();
  if (2 * pairs < rope.op.head_size && call.in != call.out) std::copy_n(call.in, call.op.width, call.out);
  for (size_t head = 0; head < call.op.width; head += rope.op.head_size) {
    call.space.kernels.rotate(call.in + head, call.space.row_of(rope.angles, call.row), pairs, call.out + head);
  }
}

void apply_to_row(const row_ops::Choose& choose, const RowCall& call) {
  choose_experts({call.in, call.op.width}, choose.op, call.space.constant(choose.bias),
                 call.space.routing.choices(call.row, choose.op.active));
}

void apply_to_row(const row_ops::Combine& combine, const RowCall& call) {
  std::fill_n(call.out, call.op.width, 0.F);
  for (const Choice& choice : call.space.routing.choices(call.row, combine.active)) {
    call.space.kernels.add_scaled(call.space.row_of(combine.routed, choice.routed_row), choice.share, call.op.width,
                                  call.out);
  }
}

void apply_to_row(const row_ops::Prepare& prepare, const RowCall& call) {
  const ProductInput input{call.space.inputs.at(prepare.input), call.op.width,
                           call.space.rows_for(call.op.rows).size()};
  prepare.kernels.prepare(call.in, input, call.op.rows == Rows::all ? call.row : *call.space.rows[call.row].output);
}

}  // namespace

RowRunner::RowRunner(Workspace& workspace)
    : space_(workspace),
      scratch_(workspace.thread_count, {WeightReader(workspace.program.table_width),
                                        std::vector<std::byte>(workspace.program.table_width * sizeof(float))}) {}

Work RowRunner::begin(const RowStage& /*stage*/) const {
  const size_t count = divide_up(space_.rows.size(), kTaskRows);
  return {count, count == 1};
}

void RowRunner::run(const RowStage& stage, size_t member, size_t task) {
  for (size_t row = task * kTaskRows; row < std::min((task + 1) * kTaskRows, space_.rows.size()); ++row) {
    for (const RowOp& op : stage.ops) {
      if (op.rows == Rows::outputs && !space_.rows[row].output) continue;
      const RowCall call{space_, op, row, scratch_[member], space_.row_of(op.in, row), space_.row_of(op.out, row)};
      std::visit([&](const auto& kind) { apply_to_row(kind, call); }, op.kind);
    }
  }
}

Work RowRunner::begin(const RoutedStage& stage) {
  if (stage.gathers) space_.routing.group(space_.rows_for(stage.rows), stage.active);
  const size_t count = divide_up(space_.routing.size(), kTaskRoutedRows);
  return {count, count <= 1};
}

void RowRunner::run(const RoutedStage& stage, size_t /*member*/, size_t task) const {
  const Routing& routing = space_.routing;
  for (size_t row = task * kTaskRoutedRows; row < std::min((task + 1) * kTaskRoutedRows, routing.size()); ++row) {
    const float* values = space_.row_of(stage.in, stage.gathers ? routing.source(row) : row);
    for (const row_ops::Prepare& form : stage.forms) {
      form.kernels.prepare(values, {space_.inputs.at(form.input), stage.width, routing.size()}, row);
    }
  }
}

}  // namespace samovar::cpu
