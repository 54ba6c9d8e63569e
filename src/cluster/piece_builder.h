// Copies ops from a model's plan into a piece, together with the weights, or shards of weights, that they use.
#pragma once

#include <functional>

#include "cluster/piece.h"
#include "plan/plan_builder.h"

namespace samovar::cluster {

class PieceBuilder {
 public:
  PieceBuilder(const Plan& whole, Range layers);

  // The next op belongs to this layer of the piece.
  void enter_layer(size_t layer);

  // The op's inputs and KV cache must already be ids of the piece. For each of the op's weights, `cut` returns the
  // shard that the piece holds. Without `cut`, weights are copied whole; copy_rows() keeps the same rows of each.
  using Cut = std::function<Weight(WeightId)>;
  ValueId copy(Op op, const Cut& cut);
  ValueId copy(Op op);
  ValueId copy_rows(Op op, Range rows);

  ValueId append(Op op);
  KvCacheId write_kv(ValueId keys, ValueId values, KvCache kv_cache);

  size_t op_count() { return builder_.plan().ops.size(); }
  Plan finish() { return std::move(builder_.plan()); }

 private:
  const Plan& whole_;
  PlanBuilder builder_;
};

}  // namespace samovar::cluster
