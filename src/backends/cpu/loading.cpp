#include "backends/cpu/loading.h"

#include <algorithm>

#include "backends/cpu/panels.h"
#include "base/progress.h"
#include "base/sizes.h"

namespace samovar::cpu {
namespace {

constexpr size_t kSliceBytes = 4 * kMiB;  // of the file, which are packed and then released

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
    std::ranges::copy(WeightReader().vector(weight), workspace.weights.at<float>(constant.offset));
    copied(weight.tensor->data);
  }
  for (const PackedMatrix& matrix : program.matrices) {
    const Weight& weight = workspace.plan[matrix.weight];
    const PanelLayout layout(weight, workspace.kernels);
    const size_t panel_bytes = layout.strip_count() * layout.strip_bytes();
    std::vector<WeightReader> readers(team.size(), WeightReader(weight.columns));
    const size_t panel_count = divide_up(weight.rows, panel_rows);
    const size_t source_bytes = panel_rows * format_of(*weight.tensor->type).row_bytes(weight.columns);
    const size_t slice = std::max(team.size(), kSliceBytes / source_bytes);
    for (size_t first = 0; first < panel_count; first += slice) {
      const size_t count = std::min(slice, panel_count - first);
      team.for_each(count, [&](size_t member, size_t task) {
        const size_t panel = first + task;
        for (size_t row = panel * panel_rows; row < std::min((panel + 1) * panel_rows, weight.rows); ++row) {
          layout.pack(readers[member].blocks(weight, row), row % panel_rows, workspace.panel(matrix, panel));
        }
      });
      copied(weight.tensor->data);
      progress.update(done += count * panel_bytes);
    }
  }
  progress.update(program.weight_bytes);
}

}  // namespace samovar::cpu
