// The kernels of one matmul, and which of them suits a step. All give the same bits.
#pragma once

#include <optional>
#include <vector>

#include "backends/vulkan/builder.h"

namespace samovar::vulkan {

// Which expert each routed row has, and which rows each expert has.
struct Routes {
  BufferId choices;
  BufferId lists;
  RoutingArguments arguments;

  // With so few routed rows, most experts would have a GEMM for one of them.
  bool are_few(const StepShape& step) const {
    const size_t rows = step.counts[arguments.counted];
    return rows <= 1 || rows * arguments.active_count <= size_t{2} * arguments.expert_count;
  }
};

// Matrices of one type and shape: one, or one for each expert. A gated unit's multipliers may follow them.
struct Matmul {
  const Weight* weight;  // the first
  std::string name;
  MatrixLayout layout;
  BufferId pieces;
  BufferId inputs;
  uint rows_per_input;
  std::optional<Routes> routes;
};

size_t unit_columns(BlockType type);

// For a few rows. With `activated` it does all of that Linear, whose matrices the matmul must hold.
class Gemv {
 public:
  Gemv(Builder& builder, const Matmul& matmul, const Target& target, const ops::Linear* activated = nullptr);

  bool suits(const StepShape& step) const;
  Launch launch(const StepShape& step) const;

 private:
  MatmulArguments arguments_;
  std::optional<Routes> routes_;
  size_t most_rows_;
  size_t workgroups_;
  std::vector<KernelId> kernels_;  // for 1, 2 and 4 rows at a time
};

// For many rows, of the matmul's main matrices or of its multipliers.
class Gemm {
 public:
  Gemm(Builder& builder, const Matmul& matmul, const Target& target, bool takes_multipliers = false);

  Launch launch(const StepShape& step) const;

 private:
  struct Variant {
    KernelId kernel;
    size_t rows;  // of the matrix, that a workgroup has
    size_t tokens;
  };

  MatmulArguments arguments_;
  size_t enough_workgroups_;
  std::vector<Variant> variants_;  // from the largest down
};

}  // namespace samovar::vulkan
