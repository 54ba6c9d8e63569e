// Chooses a matmul's kernels: a GEMV for few tokens, as in decode, and a GEMM for many, as in prefill. All of them give
// the same bits.
#pragma once

#include <optional>
#include <vector>

#include "backends/vulkan/builder.h"

namespace samovar::vulkan {

// The MoE router's result. A routed row is one pair of a token and one of its active experts.
struct Routes {
  BufferId choices;  // [token][active expert] of ExpertChoice
  BufferId lists;    // the routed rows of each expert; filled only for a GEMM
  RoutingArguments arguments;

  // Whether to use a GEMV. With so few routed rows, most experts would run a whole GEMM for a single row.
  bool are_few(const StepShape& step) const {
    const size_t rows = step.counts[arguments.count_index];
    return rows <= 1 || rows * arguments.active_count <= size_t{2} * arguments.expert_count;
  }
};

// Matrices of one type and shape: a single one, or one for each expert. In a gated unit, the up matrices (the plan's
// multipliers) may follow the gate matrices.
struct Matmul {
  const Weight* weight;  // the first matrix
  std::string name;
  MatrixLayout layout;
  BufferId pieces;
  BufferId inputs;
  uint rows_per_input;
  std::optional<Routes> routes;
};

// Weights in a unit, as shaders/matmul.glsl defines it.
size_t unit_columns(BlockType type);

// The kernels for few tokens. With `activated`, they compute that whole Linear, and `matmul` must hold all its
// matrices.
class Gemv {
 public:
  Gemv(Builder& builder, const Matmul& matmul, const Target& target, const ops::Linear* activated = nullptr);

  bool suits(const StepShape& step) const;
  Launch launch(const StepShape& step) const;

 private:
  MatmulArguments arguments_;
  std::optional<Routes> routes_;
  size_t max_rows_;
  size_t workgroups_;
  std::vector<KernelId> kernels_;  // for 1, 2 and 4 tokens at a time
};

// The kernels for many tokens. They multiply by the main matrices, or with `takes_multipliers` by the up matrices.
class Gemm {
 public:
  Gemm(Builder& builder, const Matmul& matmul, const Target& target, bool takes_multipliers = false);

  Launch launch(const StepShape& step) const;

 private:
  struct Variant {
    KernelId kernel;
    size_t rows;  // matrix rows of each workgroup
    size_t tokens;
  };

  MatmulArguments arguments_;
  size_t enough_workgroups_;
  std::vector<Variant> variants_;  // largest workgroup first
};

}  // namespace samovar::vulkan
