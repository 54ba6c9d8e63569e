// Runs row stages (embedding, norms, RoPE, element-wise ops, the MoE router, quantizing activations) and MoE dispatch
// stages. A task takes each of its rows through all of the stage's ops, while the row is in the processor's cache.
#pragma once

#include <vector>

#include "backends/cpu/workspace.h"

namespace samovar::cpu {

// One thread's buffers for reading a row of an embedding table.
struct EmbeddingScratch {
  WeightReader reader;
  std::vector<std::byte> blocks;
};

class RowRunner {
 public:
  explicit RowRunner(Workspace& workspace);

  Work begin(const RowStage& stage) const;
  void run(const RowStage& stage, size_t member, size_t task);

  Work begin(const MoeDispatchStage& stage);
  void run(const MoeDispatchStage& stage, size_t member, size_t task) const;

 private:
  Workspace& workspace_;
  std::vector<EmbeddingScratch> scratch_;  // for each thread
};

}  // namespace samovar::cpu
