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

size_t ProductRunner::scratch_bytes(const Kernels& kernels, const BackendLimits& limits, size_t thread_count) {
  return 2 * thread_count * totals_bytes(kernels, limits);
}

ProductRunner::ProductRunner(const Workspace& workspace)
    : space_(workspace), totals_(scratch_bytes(workspace.kernels, workspace.limits, workspace.thread_count)) {}

size_t ProductRunner::task_count(const Product& product) const {
  return space_.rows_for(product.rows).empty() ? 0 : product.panel_count * band_count_;
}

// Rows are divided into bands only where there are too few panels to keep all threads busy.
Work ProductRunner::begin(const ProductStage& stage) {
  band_count_ = 1;
  size_t panels = 0;
  size_t rows = 0;
  for (const Product& product : stage.products) {
    panels += task_count(product);
    rows = std::max(rows, space_.rows_for(product.rows).size());
  }
  if (panels == 0) return {0, true};
  band_count_ = std::min(divide_up(kTasksPerThread * space_.thread_count, panels), divide_up(rows, kNarrowestBand));
  return {panels * band_count_};
}

ProductRunner::Task ProductRunner::find(const ProductStage& stage, size_t task) const {
  auto product = stage.products.begin();
  for (; task >= task_count(*product); ++product) task -= task_count(*product);
  return {*product, task / band_count_, task % band_count_};
}

void ProductRunner::run(const ProductStage& stage, size_t member, size_t task) const {
  const Task found = find(stage, task);
  const Product& product = found.product;
  const std::span<const uint32_t> rows = space_.rows_for(product.rows);
  const size_t band_rows = round_up(divide_up(rows.size(), band_count_), kBandStep);
  const size_t first = found.band * band_rows;
  if (first >= rows.size()) return;
  const size_t count = std::min(band_rows, rows.size() - first);
  const size_t column = found.panel * space_.kernels.panel_rows;

  const auto multiply = [&](const Operand& operand, size_t place) {
    auto* totals = totals_.at<float>((2 * member + place) * totals_bytes(space_.kernels, space_.limits));
    const Panel panel = space_.panel(operand.matrix, found.panel);
    operand.kernels.multiply(panel, {space_.inputs.at(operand.input), product.columns, rows.size()}, first, count,
                             totals);
    return PanelTotals{totals, operand.bias ? space_.weights.at<float>(*operand.bias) + column : nullptr};
  };
  const PanelTotals main = multiply(product.main, 0);
  const PanelTotals factor = product.multiplier ? multiply(*product.multiplier, 1) : PanelTotals{};
  const PanelOutput out =
      product.out ? PanelOutput{space_.row_of(*product.out, 0) + column, product.out->stride, &rows[first], count}
                  : PanelOutput{space_.logits.at<float>(0) + column, space_.program.logit_stride,
                                &space_.all_rows[first], count};
  space_.kernels.finish_panel(main, product.activation, factor, out);
}

}  // namespace samovar::cpu
