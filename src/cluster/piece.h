// Pipeline and tensor parallelism as transformations of a plan. Rank 0 cuts a model's plan into a piece for each rank.
// A piece is a plan of its own, with only that rank's weights and KV caches, and with Exchange ops where rows pass
// between ranks. So the other ranks know nothing of model families.
#pragma once

#include <compare>
#include <string_view>
#include <vector>

#include "plan/plan.h"

namespace samovar::cluster {

// The indices [first, end).
struct Range {
  size_t first = 0;
  size_t end = 0;

  size_t size() const { return end - first; }
  bool empty() const { return first == end; }
  Range operator*(size_t unit) const { return {first * unit, end * unit}; }
  auto operator<=>(const Range&) const = default;  // NOLINT(modernize-use-nullptr): about generated code
};

struct Piece {
  Plan plan;
  Range outputs;  // the columns of the model's output that the piece's last op computes
  // The ops from this index on need the last rank's hidden states. So that they do not stall the pipeline, they run
  // only after all micro-batches of a step have been through the earlier ops.
  size_t tail = SIZE_MAX;
};

enum class SplitMode { layer, tensor };

struct Split {
  SplitMode mode = SplitMode::layer;
  std::vector<double> shares;  // positive, one for each rank; only their ratios count

  std::string_view name() const { return mode == SplitMode::layer ? "layer" : "tensor"; }
};

// Pipeline parallelism: each rank gets consecutive layers, and a shard of the output matrix. No bit of a result
// changes. Throws if a rank would get no layer.
std::vector<Piece> split_by_layer(const Plan& plan, const std::vector<double>& shares);

// Tensor parallelism: each rank gets a shard of each block, of the token embedding tables and of the output matrix.
std::vector<Piece> split_by_tensor(const Plan& plan, const std::vector<double>& shares);

inline std::vector<Piece> pieces_of(const Plan& plan, const Split& split) {
  return split.mode == SplitMode::layer ? split_by_layer(plan, split.shares) : split_by_tensor(plan, split.shares);
}

}  // namespace samovar::cluster
