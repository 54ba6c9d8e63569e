// Runs row stages. A task takes one row through all of the stage's ops, while it is in the processor's cache.
#pragma once

#include <vector>

#include "backends/cpu/workspace.h"

namespace samovar::cpu {

class RowRunner {
 public:
  explicit RowRunner(Workspace& workspace);

  Work begin(const RowStage& stage) const;
  void run(const RowStage& stage, size_t member, size_t task);

  Work begin(const RoutedStage& stage);
  void run(const RoutedStage& stage, size_t member, size_t task) const;

 private:
  // For reading a row of an embedding table.
  struct Member {
    WeightReader reader;
    std::vector<std::byte> blocks;
  };

  struct Call {
    const RowOp& op;
    size_t row;
    Member& member;
    const float* in;
    float* out;
  };

  void apply(const row_ops::Embed& embed, const Call& call) const;
  void apply(const row_ops::Add& add, const Call& call) const;
  void apply(const ops::Scale& scale, const Call& call) const;
  void apply(const row_ops::Gate& gate, const Call& call) const;
  static void apply(const row_ops::Copy& copy, const Call& call);
  void apply(const row_ops::Emit& emit, const Call& call) const;
  void apply(const row_ops::Take& take, const Call& call) const;
  void apply(const row_ops::Give& give, const Call& call) const;
  void apply(const row_ops::Factors& factors, const Call& call) const;
  void apply(const row_ops::Norm& norm, const Call& call) const;
  void apply(const row_ops::Angles& angles, const Call& call) const;
  void apply(const row_ops::Rope& rope, const Call& call) const;
  void apply(const row_ops::Choose& choose, const Call& call) const;
  void apply(const row_ops::Combine& combine, const Call& call) const;
  void apply(const row_ops::Prepare& prepare, const Call& call) const;

  Workspace& space_;
  std::vector<Member> members_;
};

}  // namespace samovar::cpu
