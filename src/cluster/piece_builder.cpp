#include "cluster/piece_builder.h"

#include "plan/op_members.h"

namespace samovar::cluster {

PieceBuilder::PieceBuilder(const Plan& whole, Range layers) : whole_(whole) {
  builder_.plan() = {.ropes = whole.ropes,
                     .layer_count = layers.size(),
                     .layer_starts = {0},
                     .first_layer = layers.first,
                     .trained_context = whole.trained_context,
                     .position_limit = whole.position_limit};
}

void PieceBuilder::enter_layer(size_t layer) { builder_.plan().layer_starts.resize(layer + 1, op_count()); }

ValueId PieceBuilder::copy(Op op, const Cut& cut) {
  for_each_member<WeightId>(op, [&](WeightId& weight) { weight = builder_.add(cut(weight)); });
  return append(std::move(op));
}

ValueId PieceBuilder::copy(Op op) {
  return copy(std::move(op), [this](WeightId weight) { return whole_[weight]; });
}

ValueId PieceBuilder::copy_rows(Op op, Range rows) {
  return copy(std::move(op), [&](WeightId weight) { return whole_[weight].some_rows(rows.first, rows.size()); });
}

ValueId PieceBuilder::append(Op op) {
  builder_.plan().ops.push_back(std::move(op));
  return id_at<ValueId>(op_count() - 1);
}

KvCacheId PieceBuilder::write_kv(ValueId keys, ValueId values, KvCache kv_cache) {
  Plan& plan = builder_.plan();
  kv_cache.layer = plan.layer_starts.size() - 1;
  plan.kv_caches.push_back(kv_cache);
  const auto id = id_at<KvCacheId>(plan.kv_caches.size() - 1);
  append({ops::KvWrite{id}, {keys, values}});
  return id;
}

}  // namespace samovar::cluster
