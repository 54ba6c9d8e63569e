// Runs matmul stages. A task multiplies one panel of weights with a block of the step's rows, and applies the epilogue.
// In a gated linear unit, the same task does the matching panels of the gate and the up matrix.
#pragma once

#include <vector>

#include "backends/cpu/panels.h"
#include "backends/cpu/workspace.h"

namespace samovar::cpu {

class MatmulRunner {
 public:
  explicit MatmulRunner(const Workspace& workspace);

  static size_t scratch_bytes(const Program& program, const Kernels& kernels, const BackendLimits& limits,
                              size_t thread_count);

  Work begin(const MatmulStage& stage);
  void run(const MatmulStage& stage, size_t member, size_t task);

 private:
  Panel panel_of(const PackedMatrix& matrix, size_t index, size_t member);

  const Workspace& workspace_;
  const size_t member_bytes_;
  // For each thread: the totals of the main matrix and of the multiplier, each [row][panel_rows], and without
  // Program::repacks one panel.
  const Region scratch_;
  std::vector<PanelPacker> packers_;
  std::vector<size_t> first_panels_;  // [matmul]: the panels before it, skipping matmuls without rows
  size_t row_block_count_ = 1;
};

}  // namespace samovar::cpu
