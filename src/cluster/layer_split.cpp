// Pipeline parallelism: each rank gets consecutive layers. Between layers, rows flow only from lower ranks to higher
// ones, which lets micro-batches follow each other. So a rank whose layers read the KV cache of an earlier rank's layer
// is sent the new keys and values, and keeps its own copy of that cache.
#include <algorithm>
#include <map>
#include <set>

#include "cluster/piece_builder.h"
#include "cluster/range_divider.h"
#include "plan/op_members.h"

namespace samovar::cluster {
namespace {

class LayerSplitter {
 public:
  LayerSplitter(const Plan& plan, const std::vector<double>& shares)
      : plan_(plan),
        rows_(rows_needed(plan)),
        layers_(RangeDivider(shares).divide(plan.layer_count, 1)),
        divides_output_(std::holds_alternative<ops::Linear>(plan.ops.back().kind)),
        body_end_(plan.ops.size() - (divides_output_ ? 1 : 0)),
        outputs_(shares.size()),
        own_ops_(shares.size()),
        received_(shares.size()) {
    if (const auto idle = std::ranges::find_if(layers_, &Range::empty); idle != layers_.end()) {
      fail("The model's {} layers leave none for rank {}. Use fewer ranks, a more even --tensor-split, or -sm tensor.",
           plan.layer_count, idle - layers_.begin());
    }
    outputs_.back() = {0, plan.output_width()};
    if (divides_output_) outputs_ = RangeDivider(shares).divide(plan.output_width(), kShardAlignment);
    assign_ops();
  }

  Piece piece(size_t rank) const {
    PieceBuilder builder(plan_, layers_[rank]);
    std::map<ValueId, ValueId> values;
    for (const ValueId value : received_[rank]) values[value] = receive(builder, value);
    copy_ops(rank, builder, values);
    for (size_t peer = rank + 1; peer < layers_.size(); ++peer) {
      for (const ValueId value : received_[peer]) {
        if (owner(index_of(value)) == rank) send(builder, value, values.at(value), peer);
      }
    }
    Piece piece{.outputs = outputs_[rank]};
    if (divides_output_) piece.tail = add_output(rank, builder, values);
    piece.plan = builder.finish();
    return piece;
  }

 private:
  size_t owner(size_t op) const {
    const size_t layer = std::min(plan_.layer_of(op), plan_.layer_count - 1);
    return std::ranges::upper_bound(layers_, layer, {}, &Range::end) - layers_.begin();
  }

  void assign_ops() {
    const std::vector<size_t> writers = kv_cache_writers(plan_);
    const auto assign = [&](size_t op, size_t rank) {
      own_ops_[rank].insert(op);
      for (const ValueId input : plan_.ops[op].inputs) {
        if (owner(index_of(input)) != rank) received_[rank].insert(input);
      }
    };
    for (size_t i = 0; i < body_end_; ++i) {
      assign(i, owner(i));
      if (const std::optional<KvCacheId> read = kv_cache_read_by(plan_.ops[i]))
        assign(writers[index_of(*read)], owner(i));
    }
  }

  ValueId receive(PieceBuilder& builder, ValueId value) const {
    const size_t op = index_of(value);
    return builder.append({ops::Exchange{ops::Exchange::Kind::receive, rows_[op], owner(op)}, {}, plan_[value].width});
  }

  void send(PieceBuilder& builder, ValueId value, ValueId in_piece, size_t peer) const {
    builder.append({ops::Exchange{ops::Exchange::Kind::send, rows_[index_of(value)], peer}, {in_piece}});
  }

  void copy_ops(size_t rank, PieceBuilder& builder, std::map<ValueId, ValueId>& values) const {
    std::map<KvCacheId, KvCacheId> kv_caches;
    for (const size_t i : own_ops_[rank]) {
      builder.enter_layer(std::max(plan_.layer_of(i), layers_[rank].first) - layers_[rank].first);
      Op op = plan_.ops[i];
      for (ValueId& input : op.inputs) input = values.at(input);
      if (const auto* write = std::get_if<ops::KvWrite>(&op.kind)) {
        kv_caches[write->kv_cache] = builder.write_kv(op.inputs[0], op.inputs[1], plan_[write->kv_cache]);
        continue;
      }
      for_each_member<KvCacheId>(op, [&](KvCacheId& id) { id = kv_caches.at(id); });
      values[id_at<ValueId>(i)] = builder.copy(std::move(op));
    }
  }

  // Adds the rank's shard of the output matrix, whose input the last rank sends to all others. Returns Piece::tail.
  size_t add_output(size_t rank, PieceBuilder& builder, const std::map<ValueId, ValueId>& values) const {
    const Op& output = plan_.ops.back();
    const ValueId hidden = output.inputs.front();
    const bool has_hidden = owner(index_of(hidden)) == rank;
    for (size_t peer = 0; has_hidden && peer < outputs_.size(); ++peer) {
      if (peer != rank && !outputs_[peer].empty()) send(builder, hidden, values.at(hidden), peer);
    }
    if (outputs_[rank].empty()) return SIZE_MAX;
    const size_t tail = has_hidden ? SIZE_MAX : builder.op_count();
    builder.enter_layer(layers_[rank].size());
    const ValueId input = has_hidden ? values.at(hidden) : receive(builder, hidden);
    builder.copy_rows({output.kind, {input}, outputs_[rank].size()}, outputs_[rank]);
    return tail;
  }

  const Plan& plan_;
  std::vector<Rows> rows_;
  std::vector<Range> layers_;  // for each rank
  bool divides_output_;
  size_t body_end_;                          // the ops before this one go to the owners of their layers
  std::vector<Range> outputs_;               // for each rank
  std::vector<std::set<size_t>> own_ops_;    // for each rank
  std::vector<std::set<ValueId>> received_;  // for each rank, the values that earlier ranks send it
};

}  // namespace

std::vector<Piece> split_by_layer(const Plan& plan, const std::vector<double>& shares) {
  const LayerSplitter splitter(plan, shares);
  std::vector<Piece> pieces;
  for (size_t rank = 0; rank < shares.size(); ++rank) pieces.push_back(splitter.piece(rank));
  return pieces;
}

}  // namespace samovar::cluster
