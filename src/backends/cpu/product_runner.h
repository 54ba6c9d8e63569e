// Runs product stages. A task multiplies one panel, or a gate's and an up's, with a band of rows.
#pragma once

#include <vector>

#include "backends/cpu/panels.h"
#include "backends/cpu/workspace.h"

namespace samovar::cpu {

class ProductRunner {
 public:
  explicit ProductRunner(const Workspace& workspace);

  static size_t scratch_bytes(const Program& program, const Kernels& kernels, const BackendLimits& limits,
                              size_t thread_count);

  Work begin(const ProductStage& stage);
  void run(const ProductStage& stage, size_t member, size_t task);

 private:
  Panel panel_of(const PackedMatrix& matrix, size_t index, size_t member);

  const Workspace& space_;
  const size_t member_bytes_;
  const Region scratch_;  // for each member: the main totals, the multiplier's, and without repacking a panel
  std::vector<PanelPacker> packers_;
  std::vector<size_t> first_panels_;  // of each product, counting those that have rows
  size_t band_count_ = 1;
};

}  // namespace samovar::cpu
