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

}  // namespace

RowRunner::RowRunner(Workspace& workspace)
    : space_(workspace),
      members_(workspace.thread_count, {WeightReader(workspace.program.table_width),
                                        std::vector<std::byte>(workspace.program.table_width * sizeof(float))}) {}

Work RowRunner::begin(const RowStage& /*stage*/) const {
  const size_t count = divide_up(space_.rows.size(), kTaskRows);
  return {count, count == 1};
}

void RowRunner::run(const RowStage& stage, size_t member, size_t task) {
  for (size_t row = task * kTaskRows; row < std::min((task + 1) * kTaskRows, space_.rows.size()); ++row) {
    for (const RowOp& op : stage.ops) {
      if (op.rows == Rows::outputs && !space_.rows[row].output) continue;
      const Call call{op, row, members_[member], space_.row_of(op.in, row), space_.row_of(op.out, row)};
      std::visit([&](const auto& kind) { apply(kind, call); }, op.kind);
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

void RowRunner::apply(const row_ops::Embed& embed, const Call& call) const {
  const StepRow& row = space_.rows[call.row];
  const Weight& table = space_.plan[embed.op.table];
  const std::optional<size_t> found = table_row(space_.plan, embed.op, *row.run, row.slot);
  const std::span out(call.out, call.op.width);
  if (!found) return static_cast<void>(std::ranges::fill(out, 0.F));
  const size_t index = *found;
  if (!embed.tied) return call.member.reader.decode(table, index, out);

  const size_t panel_rows = space_.kernels.panel_rows;
  const Panel panel = space_.panel(*embed.tied, index / panel_rows);
  const std::span blocks(call.member.blocks.data(), table.row_bytes());
  PanelLayout(table, space_.kernels).unpack(panel, index % panel_rows, blocks);
  decode_blocks(table.type, blocks, out);
}

void RowRunner::apply(const row_ops::Add& add, const Call& call) const {
  space_.kernels.add(call.in, space_.row_of(add.other, call.row), call.op.width, call.out);
}

void RowRunner::apply(const ops::Scale& scale, const Call& call) const {
  space_.kernels.scale(call.in, scale.factor, call.op.width, call.out);
}

void RowRunner::apply(const row_ops::Gate& gate, const Call& call) const {
  const float* gates = space_.row_of(gate.gates, call.row);
  if (!gate.is_one_number) return space_.kernels.gate(gates, gate.activation, call.in, call.op.width, call.out);
  float factor = 1;
  space_.kernels.gate(gates, gate.activation, &factor, 1, &factor);
  space_.kernels.scale(call.in, factor, call.op.width, call.out);
}

void RowRunner::apply(const row_ops::Copy& copy, const Call& call) {
  for (size_t run = 0; run < copy.run_count; ++run) {
    std::memmove(call.out + copy.to + run * copy.to_step, call.in + copy.from + run * copy.from_step,
                 copy.size * sizeof(float));
  }
}

void RowRunner::apply(const row_ops::Emit& /*emit*/, const Call& call) const {
  const size_t place = *space_.rows[call.row].output * space_.program.logit_stride;
  std::copy_n(call.in, call.op.width, space_.logits.at<float>(0) + place);
}

void RowRunner::apply(const row_ops::Take& take, const Call& call) const {
  std::copy_n(space_.staging + call.row * space_.program.staging_width + take.offset, call.op.width, call.out);
}

void RowRunner::apply(const row_ops::Give& give, const Call& call) const {
  std::copy_n(call.in, call.op.width, space_.staging + call.row * space_.program.staging_width + give.offset);
}

void RowRunner::apply(const row_ops::Factors& factors, const Call& call) const {
  constexpr float kForgotten = -40;  // keeps slow subnormal numbers out of the state
  for (size_t head = 0; head < call.op.width; ++head) {
    const float x = call.in[head] + space_.constant(factors.step_bias)[head];
    const float step = x > 20 ? x : std::log1p(std::exp(x));
    const float exponent = step * space_.constant(factors.decay)[head];
    call.out[2 * head] = exponent < kForgotten ? 0 : std::exp(exponent);
    call.out[2 * head + 1] = factors.rates ? sigmoid(space_.row_of(*factors.rates, call.row)[head]) : step;
  }
}

void RowRunner::apply(const row_ops::Norm& norm, const Call& call) const {
  NormWeights weights{.gain = space_.constant(norm.gain),
                      .bias = space_.constant(norm.bias),
                      .size = norm.op.size,
                      .epsilon = norm.op.epsilon,
                      .factor = norm.op.factor,
                      .centred = norm.op.kind == ops::Norm::Kind::layer};
  const bool covers_row = norm.op.gain && space_.plan[*norm.op.gain].rows == call.op.width;
  for (size_t i = 0; i < call.op.width; i += weights.size) {
    space_.kernels.normalize(call.in + i, weights, call.out + i);
    if (covers_row) weights.gain += weights.size;
    if (covers_row && norm.bias) weights.bias += weights.size;
  }
}

void RowRunner::apply(const row_ops::Angles& angles, const Call& call) const {
  space_.plan[angles.table].write_angles(space_.rows[call.row].position, space_.limits.context, call.out);
}

void RowRunner::apply(const row_ops::Rope& rope, const Call& call) const {
  const size_t pairs = space_.plan[rope.op.table].frequencies.size();
  if (2 * pairs < rope.op.head_size && call.in != call.out) std::copy_n(call.in, call.op.width, call.out);
  for (size_t head = 0; head < call.op.width; head += rope.op.head_size) {
    space_.kernels.rotate(call.in + head, space_.row_of(rope.angles, call.row), pairs, call.out + head);
  }
}

void RowRunner::apply(const row_ops::Choose& choose, const Call& call) const {
  choose_experts({call.in, call.op.width}, choose.op, space_.constant(choose.bias),
                 space_.routing.choices(call.row, choose.op.active));
}

void RowRunner::apply(const row_ops::Combine& combine, const Call& call) const {
  std::fill_n(call.out, call.op.width, 0.F);
  for (const Choice& choice : space_.routing.choices(call.row, combine.active)) {
    space_.kernels.add_scaled(space_.row_of(combine.routed, choice.routed_row), choice.share, call.op.width, call.out);
  }
}

void RowRunner::apply(const row_ops::Prepare& prepare, const Call& call) const {
  const ProductInput input{space_.inputs.at(prepare.input), call.op.width, space_.rows_for(call.op.rows).size()};
  prepare.kernels.prepare(call.in, input, call.op.rows == Rows::all ? call.row : *space_.rows[call.row].output);
}

}  // namespace samovar::cpu
