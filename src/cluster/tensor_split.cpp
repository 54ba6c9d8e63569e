// Tensor parallelism: builds each rank's piece from the roles of tensor_roles.h, in two passes. Going backwards, each
// op learns which ranges of its columns are wanted, and asks its inputs for the ranges that those need. Going forwards,
// each wanted range becomes an op of the piece.
#include <algorithm>
#include <map>
#include <set>

#include "base/overloaded.h"
#include "cluster/piece_builder.h"
#include "cluster/tensor_roles.h"
#include "plan/op_members.h"

namespace samovar::cluster {
namespace {

// The indices of the units that cover a range.
Range units_around(Range range, size_t unit) { return {range.first / unit, divide_up(range.end, unit)}; }

// The heads that cover `columns`. One op can compute some heads of a single group, or else whole groups.
Range heads_around(Range columns, size_t head_size, size_t group) {
  const Range heads = units_around(columns, head_size);
  const Range groups = units_around(heads, group);
  return groups.size() == 1 ? heads : groups * group;
}

// An op, narrowed to some of its columns.
struct NarrowedOp {
  Op op;                             // its inputs, weights and KV cache are still the whole plan's
  Range columns;                     // of the result that it computes: at least the wanted ones
  std::vector<Range> inputs;         // the columns that it reads of each input
  std::optional<Range> weight_rows;  // the rows that it needs of each weight; without it, all
  Range kv_heads;                    // of the KV cache that it reads or writes
  bool is_identity = false;          // a Slice that has nothing left to cut, and is dropped
};

NarrowedOp whole_part(const Plan& plan, const Op& op) {
  NarrowedOp part{op, {0, op.width}};
  for (const ValueId input : op.inputs) part.inputs.push_back({0, plan[input].width});
  if (const std::optional<KvCacheId> read = kv_cache_read_by(op)) part.kv_heads = {0, plan[*read].head_count};
  return part;
}

// An op without a rule here is replicated: each rank computes all of it from whole inputs and weights, and slices out
// the columns that it wants. That is always correct, so a new op needs a rule only for speed.
NarrowedOp narrowed_part(const Plan& plan, const Op& op, Range wanted) {
  NarrowedOp part = whole_part(plan, op);
  const auto in_place = [&](size_t unit) {
    part.columns = units_around(wanted, unit) * unit;
    for (Range& input : part.inputs) {
      if (input.end == op.width) input = part.columns;  // a gate of width 1 stays whole
    }
  };
  const Overloaded narrow{[&](ops::Linear&) { part.weight_rows = part.columns = wanted; },
                          [&](ops::Convolve&) {
                            in_place(1);
                            part.weight_rows = wanted;
                          },
                          [&](ops::Norm& norm) {
                            in_place(norm.size);
                            if (norm.gain && plan[*norm.gain].rows == op.width) part.weight_rows = part.columns;
                          },
                          [&](ops::Rope& rope) { in_place(rope.head_size); },
                          [&](ops::Add&) { in_place(1); },
                          [&](ops::Scale&) { in_place(1); },
                          [&](ops::Gate&) { in_place(1); },
                          [&](ops::Slice& slice) {
                            part.is_identity = slice.count == op.width;
                            const Range sections = units_around(wanted, slice.count);
                            part.columns = part.is_identity ? wanted : sections * slice.count;
                            part.inputs = {part.is_identity
                                               ? Range{slice.first + wanted.first, slice.first + wanted.end}
                                               : sections * slice.period};
                          },
                          [&](ops::Attention& attention) {
                            const KvCache& kv_cache = plan[attention.kv_cache];
                            const size_t group = attention.head_count / kv_cache.head_count;
                            const Range heads = heads_around(wanted, kv_cache.values.size, group);
                            part.columns = heads * kv_cache.values.size;
                            part.inputs = {heads * kv_cache.keys.size};
                            part.weight_rows = heads;
                            part.kv_heads = units_around(heads, group);
                            attention.head_count = heads.size();
                          },
                          [&](ops::Recur& recur) {
                            const Range heads = heads_around(wanted, recur.value_size, recur.heads_in_group());
                            const Range key_heads{recur.key_head(heads.first), recur.key_head(heads.end - 1) + 1};
                            std::ranges::fill(part.inputs, heads);
                            part.inputs[0] = part.inputs[1] = key_heads * recur.key_size;
                            part.inputs[2] = part.columns = heads * recur.value_size;
                            part.weight_rows = heads;
                            recur.head_count = heads.size();
                            recur.key_head_count = key_heads.size();
                          },
                          [](auto&) {}};
  std::visit(narrow, part.op.kind);
  part.op.width = part.columns.size();
  return part;
}

class TensorSplitter {
 public:
  TensorSplitter(const Plan& plan, const std::vector<OpRole>& roles, size_t rank)
      : plan_(plan),
        roles_(roles),
        rank_(rank),
        rows_(rows_needed(plan)),
        writers_(kv_cache_writers(plan)),
        lacks_partial_sum_(plan.ops.size()),
        wanted_(plan.ops.size()),
        made_(plan.ops.size()),
        builder_(plan, {0, plan.layer_count}) {}

  Piece run() && {
    const std::vector<Range>& shards = roles_.back().shards;
    const Range outputs = !shards.empty() ? shards[rank_] : Range{0, rank_ == 0 ? plan_.output_width() : 0};
    if (!outputs.empty()) wanted_.back().insert(outputs);
    for (size_t i = 0; i < plan_.ops.size(); ++i)
      lacks_partial_sum_[i] = roles_[i].is_partial_sum && !has_partial_sum(i);
    for (size_t i = plan_.ops.size(); i-- > 0;) request_inputs(i);
    for (size_t i = 0; i < plan_.ops.size(); ++i) {
      builder_.enter_layer(plan_.layer_of(i));
      make(i);
    }
    return {builder_.finish(), outputs};
  }

 private:
  // Whether the value is a partial sum that this rank has no part of, with no all-reduce to fill it in.
  bool is_missing(ValueId value) const {
    return lacks_partial_sum_[index_of(value)] && !roles_[index_of(value)].is_all_reduced;
  }

  bool has_partial_sum(size_t i) const {
    const Op& op = plan_.ops[i];
    if (!roles_[i].shards.empty()) return !roles_[i].shards[rank_].empty();
    return !is_missing(op.inputs.back()) || (std::holds_alternative<ops::Add>(op.kind) && !is_missing(op.inputs[0]));
  }

  // For a KvWrite, `wanted` is a range of KV heads, and not of columns.
  NarrowedOp part_of(size_t i, Range wanted) const {
    const Op& op = plan_.ops[i];
    if (const auto* write = std::get_if<ops::KvWrite>(&op.kind)) {
      const KvCache& kv_cache = plan_[write->kv_cache];
      return {.op = op, .inputs = {wanted * kv_cache.keys.size, wanted * kv_cache.values.size}, .kv_heads = wanted};
    }
    if (roles_[i].is_inside_block) return narrowed_part(plan_, op, wanted);
    NarrowedOp part = whole_part(plan_, op);
    if (!roles_[i].shards.empty() && std::holds_alternative<ops::Linear>(op.kind))
      part.inputs = {roles_[i].shards[rank_]};
    return part;
  }

  void request_inputs(size_t i) {
    const Op& op = plan_.ops[i];
    if (roles_[i].is_all_reduced) wanted_[i].insert({0, op.width});
    if (lacks_partial_sum_[i]) return;
    for (const Range wanted : wanted_[i]) {
      const NarrowedOp part = part_of(i, wanted);
      for (size_t k = 0; k < op.inputs.size(); ++k) wanted_[index_of(op.inputs[k])].insert(part.inputs[k]);
      if (const std::optional<KvCacheId> read = kv_cache_read_by(op))
        wanted_[writers_[index_of(*read)]].insert(part.kv_heads);
    }
  }

  void make(size_t i) {
    if (is_missing(id_at<ValueId>(i))) return;
    std::map<Range, ValueId>& made = made_[i];
    for (const Range wanted : wanted_[i]) {
      NarrowedOp part = part_of(i, wanted);
      if (std::holds_alternative<ops::KvWrite>(part.op.kind)) {
        add_kv_cache(part);
        continue;
      }
      const Range given = part.columns;
      if (!made.contains(given)) made[given] = roles_[i].is_all_reduced ? add_all_reduce(i, part) : add_part(i, part);
      if (made.contains(wanted)) continue;
      const ops::Slice slice{wanted.first - given.first, wanted.size(), given.size()};
      made[wanted] = builder_.append({slice, {made[given]}, wanted.size()});
    }
  }

  std::vector<ValueId> inputs_of(const NarrowedOp& part) const {
    std::vector<ValueId> inputs;
    for (size_t k = 0; k < part.inputs.size(); ++k) {
      const ValueId input = part.op.inputs[k];
      if (!is_missing(input)) inputs.push_back(made_[index_of(input)].at(part.inputs[k]));
    }
    return inputs;
  }

  void add_kv_cache(const NarrowedOp& part) {
    const KvCacheId id = std::get<ops::KvWrite>(part.op.kind).kv_cache;
    KvCache kv_cache = plan_[id];
    kv_cache.head_count = part.kv_heads.size();
    const std::vector<ValueId> inputs = inputs_of(part);
    kv_caches_[{id, part.kv_heads}] = builder_.write_kv(inputs[0], inputs[1], kv_cache);
  }

  ValueId add_all_reduce(size_t i, NarrowedOp& part) {
    Op sum{ops::Exchange{ops::Exchange::Kind::all_reduce, rows_[i]}, {}, part.op.width};
    if (!lacks_partial_sum_[i]) sum.inputs.push_back(add_part(i, part));
    return builder_.append(std::move(sum));
  }

  ValueId add_part(size_t i, NarrowedOp& part) {
    Op& op = part.op;
    op.inputs = inputs_of(part);
    if (part.is_identity || op.inputs.size() < part.inputs.size()) return op.inputs.front();
    for_each_member<KvCacheId>(op, [&](KvCacheId& id) { id = kv_caches_.at({id, part.kv_heads}); });
    if (part.weight_rows) return builder_.copy_rows(op, *part.weight_rows);
    return roles_[i].shards.empty() ? builder_.copy(op) : add_partial_sum(op, roles_[i].shards[rank_]);
  }

  // Adds an op that computes a partial sum from the shard `own`. Only the rank with the first shard adds the bias.
  ValueId add_partial_sum(Op& op, Range own) {
    if (auto* embed = std::get_if<ops::Embed>(&op.kind)) {
      embed->first_row = own.first;
      return builder_.copy_rows(op, own);
    }
    std::set<WeightId> by_columns;
    std::set<WeightId> whole;
    const auto end_with = [&](Projection& projection) {
      by_columns.insert(projection.matrix);
      if (own.first > 0) projection.bias.reset();
      if (projection.bias) whole.insert(*projection.bias);
    };
    if (auto* moe = std::get_if<ops::Moe>(&op.kind)) {
      for (ops::Expert& expert : moe->experts) end_with(expert.down);
      if (moe->router.bias) whole.insert(*moe->router.bias);
    } else {
      end_with(std::get<ops::Linear>(op.kind).projection);
    }
    return builder_.copy(op, [&](WeightId id) {
      if (by_columns.contains(id)) return plan_[id].some_columns(own.first, own.size());
      return whole.contains(id) ? plan_[id] : plan_[id].some_rows(own.first, own.size());
    });
  }

  const Plan& plan_;
  const std::vector<OpRole>& roles_;
  size_t rank_;
  std::vector<Rows> rows_;
  std::vector<size_t> writers_;
  std::vector<bool> lacks_partial_sum_;  // for each op; happens where a block has fewer shards than there are ranks
  std::vector<std::set<Range>> wanted_;  // for each op, the ranges of its columns that this rank needs
  std::vector<std::map<Range, ValueId>> made_;  // for each op, the piece's value for each of those ranges
  std::map<std::pair<KvCacheId, Range>, KvCacheId> kv_caches_;
  PieceBuilder builder_;
};

}  // namespace

std::vector<Piece> split_by_tensor(const Plan& plan, const std::vector<double>& shares) {
  const std::vector<OpRole> roles = roles_in(plan, shares);
  std::vector<Piece> pieces;
  for (size_t rank = 0; rank < shares.size(); ++rank) pieces.push_back(TensorSplitter(plan, roles, rank).run());
  return pieces;
}

}  // namespace samovar::cluster
