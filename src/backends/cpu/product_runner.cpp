#include "backends/cpu/product_runner.h"

#include <algorithm>

#include "base/sizes.h"

namespace samovar::cpu {
namespace {

constexpr size_t kTasksPerThread = 8;  // so that the last one leaves the other threads idle only briefly
constexpr size_t kBandStep = 12;       // rows: whole tiles on every instruction set
constexpr size_t kNarrowestBand = 48;  // rows that pay for unpacking a panel once more

size_t totals_bytes(const Kernels& kernels, const BackendLimits& limits) {
  return round_up(limits.rows * kernels.panel_rows * sizeof(float), kCacheLine);
}

}  // namespace

size_t ProductRunner::scratch_bytes(const Program& program, const Kernels& kernels, const BackendLimits& limits,
                                    size_t thread_count) {
  const size_t panel_bytes = program.repacks ? 0 : round_up(program.panel_bytes, kCacheLine);
  return thread_count * (2 * totals_bytes(kernels, limits) + panel_bytes);
}

ProductRunner::ProductRunner(const Workspace& workspace)
    : space_(workspace),
      member_bytes_(scratch_bytes(workspace.program, workspace.kernels, workspace.limits, 1)),
      scratch_(workspace.thread_count * member_bytes_) {
  const Program& program = workspace.program;
  if (!program.repacks) packers_.assign(workspace.thread_count, PanelPacker(workspace.kernels, program.columns));
  first_panels_.reserve(program.matrices.size());
}

// Rows are divided into bands only where there are too few panels to keep all threads busy.
Work ProductRunner::begin(const ProductStage& stage) {
  first_panels_.clear();
  size_t panels = 0;
  size_t most_rows = 0;
  for (const Product& product : stage.products) {
    const size_t rows = space_.rows_for(product).size();
    first_panels_.push_back(panels);
    panels += rows > 0 ? product.panel_count : 0;
    most_rows = std::max(most_rows, rows);
  }
  if (panels == 0) return {0, true};
  band_count_ =
      std::min(divide_up(kTasksPerThread * space_.thread_count, panels), divide_up(most_rows, kNarrowestBand));
  return {panels * band_count_};
}

Panel ProductRunner::panel_of(const PackedMatrix& matrix, size_t index, size_t member) {
  const Weight& weight = space_.plan[matrix.weight];
  Panel panel{};
  if (space_.program.repacks) {
    panel = space_.panel(matrix, index);
  } else {
    panel = {scratch_.at(member * member_bytes_ + 2 * totals_bytes(space_.kernels, space_.limits)),
             PanelLayout(weight, space_.kernels).strip_bytes()};
    packers_[member].pack(weight, index, panel);
  }
  if (matrix.scales) panel.scales = space_.scales(matrix, index), panel.tile_columns = weight.scales->tile_columns;
  return panel;
}

void ProductRunner::run(const ProductStage& stage, size_t member, size_t task) {
  const auto found = std::ranges::upper_bound(first_panels_, task / band_count_) - 1;
  const Product& product = stage.products[found - first_panels_.begin()];
  const size_t panel = task / band_count_ - *found;
  const std::span<const uint32_t> rows = space_.rows_for(product);
  const size_t band_rows = round_up(divide_up(rows.size(), band_count_), kBandStep);
  const size_t first = task % band_count_ * band_rows;
  if (first >= rows.size()) return;
  const size_t count = std::min(band_rows, rows.size() - first);
  const size_t column = panel * space_.kernels.panel_rows;

  // All experts' inputs lie together.
  const size_t input_rows = product.expert ? space_.routing.size() : rows.size();
  const size_t first_input = product.expert ? rows[first] : first;
  const auto multiply = [&](const Operand& operand, size_t place) {
    auto* totals = scratch_.at<float>(member * member_bytes_ + place * totals_bytes(space_.kernels, space_.limits));
    operand.kernels.multiply(panel_of(operand.matrix, panel, member),
                             {space_.inputs.at(operand.input), product.columns, input_rows}, first_input, count,
                             totals);
    return PanelTotals{totals, operand.bias ? space_.weights.at<float>(*operand.bias) + column : nullptr};
  };
  const PanelTotals main = multiply(product.main, 0);
  const PanelTotals factor = product.multiplier ? multiply(*product.multiplier, 1) : PanelTotals{};
  const PanelOutput out =
      product.out ? PanelOutput{space_.row_of(*product.out, 0) + column, product.out->stride, &rows[first], count}
                  : PanelOutput{space_.logits.at<float>(0) + column, space_.program.logit_stride,
                                &space_.all_rows[first], count};
  space_.kernels.finish_panel(main, product.activation, product.limit, factor, out);
}

}  // namespace samovar::cpu
