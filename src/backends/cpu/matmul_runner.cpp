#include "backends/cpu/matmul_runner.h"

#include <algorithm>

#include "base/sizes.h"

namespace samovar::cpu {
namespace {

constexpr size_t kTasksPerThread = 8;  // small tasks, so that threads wait only briefly for the last one
constexpr size_t kMinRowBlock = 48;    // enough rows to pay for unpacking a panel once more

size_t totals_bytes(const Kernels& kernels, const BackendLimits& limits) {
  return round_up(limits.rows * kernels.panel_rows * sizeof(float), kCacheLine);
}

}  // namespace

size_t MatmulRunner::scratch_bytes(const Program& program, const Kernels& kernels, const BackendLimits& limits,
                                   size_t thread_count) {
  const size_t panel_bytes = program.repacks ? 0 : round_up(program.panel_bytes, kCacheLine);
  return thread_count * (2 * totals_bytes(kernels, limits) + panel_bytes);
}

MatmulRunner::MatmulRunner(const Workspace& workspace)
    : workspace_(workspace),
      member_bytes_(scratch_bytes(workspace.program, workspace.kernels, workspace.limits, 1)),
      scratch_(workspace.thread_count * member_bytes_) {
  const Program& program = workspace.program;
  if (!program.repacks) packers_.assign(workspace.thread_count, PanelPacker(workspace.kernels, program.columns));
  first_panels_.reserve(program.matrices.size());
}

// The rows are split into blocks only if there are too few panels to keep all threads busy.
Work MatmulRunner::begin(const MatmulStage& stage) {
  first_panels_.clear();
  size_t panels = 0;
  size_t max_rows = 0;
  for (const Matmul& matmul : stage.matmuls) {
    const size_t rows = workspace_.rows_for(matmul).size();
    first_panels_.push_back(panels);
    panels += rows > 0 ? matmul.panel_count : 0;
    max_rows = std::max(max_rows, rows);
  }
  if (panels == 0) return {0, true};
  row_block_count_ =
      std::min(divide_up(kTasksPerThread * workspace_.thread_count, panels), divide_up(max_rows, kMinRowBlock));
  return {panels * row_block_count_};
}

Panel MatmulRunner::panel_of(const PackedMatrix& matrix, size_t index, size_t member) {
  const Weight& weight = workspace_.plan[matrix.weight];
  Panel panel{};
  if (workspace_.program.repacks) {
    panel = workspace_.panel(matrix, index);
  } else {
    panel = {scratch_.at(member * member_bytes_ + 2 * totals_bytes(workspace_.kernels, workspace_.limits)),
             PanelLayout(weight, workspace_.kernels).strip_bytes()};
    packers_[member].pack(weight, index, panel);
  }
  if (matrix.scales) {
    panel.scales = workspace_.scales(matrix, index);
    panel.tile_columns = weight.scales->tile_columns;
  }
  return panel;
}

void MatmulRunner::run(const MatmulStage& stage, size_t member, size_t task) {
  const auto found = std::ranges::upper_bound(first_panels_, task / row_block_count_) - 1;
  const Matmul& matmul = stage.matmuls[found - first_panels_.begin()];
  const size_t panel = task / row_block_count_ - *found;
  const std::span<const uint32_t> rows = workspace_.rows_for(matmul);
  const size_t block_rows = divide_up(rows.size(), row_block_count_);
  const size_t first = task % row_block_count_ * block_rows;
  if (first >= rows.size()) return;
  const size_t count = std::min(block_rows, rows.size() - first);
  const size_t column = panel * workspace_.kernels.panel_rows;

  // The experts share one input, in which each has a range of routed rows.
  const size_t input_rows = matmul.expert ? workspace_.routing.size() : rows.size();
  const size_t first_input = matmul.expert ? rows[first] : first;
  const auto multiply = [&](const Operand& operand, size_t place) {
    auto* totals =
        scratch_.at<float>(member * member_bytes_ + place * totals_bytes(workspace_.kernels, workspace_.limits));
    operand.kernels.matmul(panel_of(operand.matrix, panel, member),
                           {workspace_.inputs.at(operand.input), matmul.columns, input_rows}, first_input, count,
                           totals);
    return PanelTotals{totals, operand.bias ? workspace_.weights.at<float>(*operand.bias) + column : nullptr};
  };
  const PanelTotals main = multiply(matmul.main, 0);
  const PanelTotals multiplier = matmul.multiplier ? multiply(*matmul.multiplier, 1) : PanelTotals{};
  const PanelOutput out =
      matmul.out ? PanelOutput{workspace_.row_of(*matmul.out, 0) + column, matmul.out->stride, &rows[first], count}
                 : PanelOutput{workspace_.logits.at<float>(0) + column, workspace_.program.logit_stride,
                               &workspace_.all_rows[first], count};
  workspace_.kernels.epilogue(main, matmul.activation, matmul.limit, multiplier, out);
}

}  // namespace samovar::cpu
