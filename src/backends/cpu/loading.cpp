#include "backends/cpu/loading.h"

#include <algorithm>

#include "backends/cpu/panels.h"
#include "base/progress.h"
#include "base/sizes.h"

namespace samovar::cpu {
namespace {

constexpr size_t kSliceBytes = 4 * kMiB;  // how much of the file is packed before its pages are released

void load_scales(const Workspace& workspace, const PackedMatrix& matrix) {
  const Weight& weight = workspace.plan[matrix.weight];
  const size_t panel_rows = workspace.kernels.panel_rows;
  for (size_t row = 0; row < weight.rows; ++row) {
    float* scales = workspace.scales(matrix, row / panel_rows) + row % panel_rows;
    for (size_t i = 0; i < weight.scale_count(); ++i) scales[i * panel_rows] = weight.scale(row, i);
  }
}

}  // namespace

void load_weights(const Workspace& workspace, ThreadTeam& team,
                  const std::function<void(std::span<const std::byte>)>& copied) {
  const Program& program = workspace.program;
  const size_t panel_rows = workspace.kernels.panel_rows;
  Progress progress("Loading", program.weight_bytes, Progress::Unit::bytes);
  size_t done = 0;
  progress.update(done);

  for (const Constant& constant : program.constants) {
    const Weight& weight = workspace.plan[constant.weight];
    WeightReader reader;
    std::vector<float> values(weight.columns);
    for (size_t row = 0; row < weight.rows; ++row) {
      reader.decode(weight, row, values);
      for (size_t i = 0; i < values.size(); ++i)
        workspace.weights.at<float>(constant.offset)[i * constant.stride + row] = values[i];
    }
    copied(weight.tensor->data);
  }
  std::vector<PanelPacker> packers(team.size(), PanelPacker(workspace.kernels, program.columns));
  for (const PackedMatrix& matrix : program.matrices) {
    if (matrix.scales) load_scales(workspace, matrix);
    if (!program.repacks) continue;
    const Weight& weight = workspace.plan[matrix.weight];
    const size_t panel_bytes = panel_rows * weight.row_bytes();
    const size_t panel_count = divide_up(weight.rows, panel_rows);
    const BlockFormat& stored = format_of(weight.stored_type());  // a transposed row may be shorter than its block
    const size_t source_bytes = divide_up(panel_rows * weight.columns, stored.weights) * stored.bytes;
    const size_t slice = std::max(team.size(), kSliceBytes / source_bytes);
    for (size_t first = 0; first < panel_count; first += slice) {
      const size_t count = std::min(slice, panel_count - first);
      team.for_each(count, [&](size_t member, size_t task) {
        packers[member].pack(weight, first + task, workspace.panel(matrix, first + task));
      });
      copied(weight.tensor->data);
      if (weight.mxfp4_exponents != nullptr) copied(weight.mxfp4_exponents->data);
      done += count * panel_bytes;
      progress.update(done);
    }
  }
  progress.update(program.weight_bytes);
}

}  // namespace samovar::cpu
