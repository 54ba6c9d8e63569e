#include "cluster/tensor_roles.h"

#include <algorithm>
#include <numeric>

#include "base/overloaded.h"
#include "cluster/range_divider.h"
#include "plan/op_members.h"

namespace samovar::cluster {
namespace {

// The multiples of columns at which a value can be cut. A cut between GQA groups duplicates nothing. A cut between the
// heads of one group makes both ranks compute and cache the group's KV head.
struct Granularity {
  size_t group = 1;
  size_t head = 1;

  Granularity with(Granularity other) const { return {std::lcm(group, other.group), std::lcm(head, other.head)}; }
  Granularity with(size_t unit) const { return with({unit, unit}); }
};

Granularity granularity_of(const Plan& plan, ValueId value) {
  const Op& op = plan[value];
  const auto of_input = [&](size_t which) {
    return plan[op.inputs[which]].width == 1 ? Granularity{} : granularity_of(plan, op.inputs[which]);
  };
  const auto of_heads = [&](size_t count, size_t in_group) {
    return Granularity{op.width / count * in_group, op.width / count};
  };
  return std::visit(
      Overloaded{[&](const ops::Linear&) { return Granularity{}.with(kShardAlignment); },
                 [&](const ops::Norm& norm) { return of_input(0).with(norm.size); },
                 [&](const ops::Gate&) { return of_input(0).with(of_input(1)); },
                 [&](const ops::Attention& attention) {
                   return of_heads(attention.head_count, attention.head_count / plan[attention.kv_cache].head_count);
                 },
                 [&](const ops::Recur& recur) { return of_heads(recur.head_count, recur.heads_in_group()); },
                 [&](const auto&) { return Granularity{}; }},
      op.kind);
}

// Cuts between groups if every rank then gets one. Otherwise cuts between heads, provided that each shard lies within
// one group or consists of whole groups.
std::vector<Range> divide_at(Granularity granularity, size_t width, const RangeDivider& divider) {
  std::vector<Range> by_group = divider.divide(width, granularity.group);
  if (std::ranges::none_of(by_group, &Range::empty)) return by_group;
  std::vector<Range> by_head = divider.divide(width, granularity.head);
  const bool nests = std::ranges::all_of(by_head, [&](Range range) {
    return range.empty() || range.first / granularity.group == (range.end - 1) / granularity.group ||
           (range.first % granularity.group == 0 && range.end % granularity.group == 0);
  });
  return nests ? by_head : by_group;
}

class RoleAssigner {
 public:
  RoleAssigner(const Plan& plan, const std::vector<double>& shares)
      : plan_(plan),
        table_divider_(shares),
        block_divider_(shares),
        roles_(plan.ops.size()),
        use_counts_(plan.ops.size()) {}

  std::vector<OpRole> run() && {
    for (const Op& op : plan_.ops) {
      for (const ValueId input : op.inputs) ++use_counts_[index_of(input)];
    }
    for (size_t i = 0; i + 1 < plan_.ops.size(); ++i) {
      OpRole& role = roles_[i];
      role.shards = shards_of(i);
      role.is_partial_sum = role.is_all_reduced = !role.shards.empty() || defer_all_reduce(plan_.ops[i]);
    }
    if (std::holds_alternative<ops::Linear>(plan_.ops.back().kind))
      roles_.back() = {table_divider_.divide(plan_.output_width(), kShardAlignment), true};
    mark_ops_inside_blocks();
    return std::move(roles_);
  }

 private:
  bool ends_block(size_t op) const { return std::ranges::binary_search(plan_.block_ends, id_at<ValueId>(op)); }

  std::vector<Range> shards_of(size_t i) {
    const Op& op = plan_.ops[i];
    // Sharded like the output matrix, so that a tied embedding is held once.
    if (const auto* embed = std::get_if<ops::Embed>(&op.kind); embed != nullptr && embed->by == ops::Embed::By::token)
      return table_divider_.divide(plan_[embed->table].rows, kShardAlignment);
    std::vector<WeightId> matrices;
    Granularity granularity = Granularity{}.with(kShardAlignment);
    if (const auto* moe = std::get_if<ops::Moe>(&op.kind)) {
      for (const ops::Expert& expert : moe->experts) matrices.push_back(expert.down.matrix);
    } else if (ends_block(i)) {
      matrices.push_back(std::get<ops::Linear>(op.kind).projection.matrix);
      granularity = granularity_of(plan_, op.inputs.front());
    } else {
      return {};
    }
    for (const WeightId matrix : matrices) granularity = granularity.with(plan_[matrix].column_unit());
    const Weight& first = plan_[matrices.front()];
    std::vector<Range> shards = divide_at(granularity, first.columns, block_divider_);
    const auto bytes = static_cast<double>(matrices.size() * first.rows * first.row_bytes());
    block_divider_.record(shards, bytes / static_cast<double>(first.columns));
    return shards;
  }

  // If the op is linear in inputs that are partial sums, and is their only reader, moves their all-reduce behind the op
  // and returns true. Two partial sums that are added then share one all-reduce.
  bool defer_all_reduce(const Op& op) {
    std::span<const ValueId> inputs = op.inputs;
    const auto* linear = std::get_if<ops::Linear>(&op.kind);
    if (std::holds_alternative<ops::Gate>(op.kind)) {
      inputs = inputs.last(1);
    } else if (linear != nullptr) {
      const bool quantizes_its_input = format_of(plan_[linear->projection.matrix].type).weights > 1;
      if (linear->projection.bias || linear->multiplier || linear->activation != Activation::none ||
          quantizes_its_input)
        return false;
    } else if (!std::holds_alternative<ops::Add>(op.kind)) {
      return false;
    }
    const auto can_defer = [&](ValueId input) {
      return roles_[index_of(input)].is_partial_sum && use_counts_[index_of(input)] == 1;
    };
    if (!std::ranges::all_of(inputs, can_defer)) return false;
    for (const ValueId input : inputs) roles_[index_of(input)].is_all_reduced = false;
    return true;
  }

  // Walks backwards from each block's end to the Linear ops that begin the block.
  void mark_ops_inside_blocks() {
    const std::vector<size_t> writers = kv_cache_writers(plan_);
    for (size_t i = plan_.ops.size(); i-- > 0;) {
      const Op& op = plan_.ops[i];
      const bool begins_block = std::holds_alternative<ops::Linear>(op.kind);
      if (!ends_block(i) && (!roles_[i].is_inside_block || begins_block)) continue;
      for (const ValueId input : op.inputs)
        roles_[index_of(input)].is_inside_block = !roles_[index_of(input)].is_partial_sum;
      if (const std::optional<KvCacheId> read = kv_cache_read_by(op))
        roles_[writers[index_of(*read)]].is_inside_block = true;
    }
  }

  const Plan& plan_;
  const RangeDivider table_divider_;  // keeps no balance, so equal sizes are divided equally
  RangeDivider block_divider_;        // balances the remainders over all blocks
  std::vector<OpRole> roles_;
  std::vector<size_t> use_counts_;
};

}  // namespace

std::vector<OpRole> roles_in(const Plan& plan, const std::vector<double>& shares) {
  return RoleAssigner(plan, shares).run();
}

}  // namespace samovar::cluster
