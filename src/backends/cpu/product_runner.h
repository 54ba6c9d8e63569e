// Runs product stages. A task multiplies one panel, or a gate's and an up's, with a band of rows.
#pragma once

#include "backends/cpu/workspace.h"

namespace samovar::cpu {

class ProductRunner {
 public:
  explicit ProductRunner(const Workspace& workspace);

  static size_t scratch_bytes(const Kernels& kernels, const BackendLimits& limits, size_t thread_count);

  Work begin(const ProductStage& stage);
  void run(const ProductStage& stage, size_t member, size_t task) const;

 private:
  struct Task {
    const Product& product;
    size_t panel;
    size_t band;
  };

  size_t task_count(const Product& product) const;
  Task find(const ProductStage& stage, size_t task) const;

  const Workspace& space_;
  const Region totals_;  // [member][main or multiplier][row][row of the panel]
  size_t band_count_ = 1;
};

}  // namespace samovar::cpu
