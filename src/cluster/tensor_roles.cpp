#include "cluster/tensor_roles.h"

#include <algorithm>
#include <numeric>

#include "base/overloaded.h"
#include "cluster/allotter.h"
#include "plan/op_members.h"

namespace samovar::cluster {
namespace {

// Where a value can be cut. Between groups, nothing is computed or kept twice. Between heads, their keys are.
struct Grain {
  size_t group = 1;
  size_t head = 1;

  Grain with(Grain other) const { return {std::lcm(group, other.group), std::lcm(head, other.head)}; }
  Grain with(size_t unit) const { return with({unit, unit}); }
};

Grain grain_of(const Plan& plan, ValueId value) {
  const Op& op = plan[value];
  const auto of_input = [&](size_t which) {
    return plan[op.inputs[which]].width == 1 ? Grain{} : grain_of(plan, op.inputs[which]);
  };
  const auto of_heads = [&](size_t count, size_t in_group) {
    return Grain{op.width / count * in_group, op.width / count};
  };
  return std::visit(
      Overloaded{[&](const ops::Linear&) { return Grain{}.with(kUsualUnit); },
                 [&](const ops::Norm& norm) { return of_input(0).with(norm.size); },
                 [&](const ops::Gate&) { return of_input(0).with(of_input(1)); },
                 [&](const ops::Attention& attend) {
                   return of_heads(attend.head_count, attend.head_count / plan[attend.kv_cache].head_count);
                 },
                 [&](const ops::Recur& recur) { return of_heads(recur.head_count, recur.heads_in_group()); },
                 [&](const auto&) { return Grain{}; }},
      op.kind);
}

std::vector<Range> divide_at(Grain grain, size_t width, const Allotter& allotter) {
  std::vector<Range> by_group = allotter.divide(width, grain.group);
  if (std::ranges::none_of(by_group, &Range::empty)) return by_group;
  std::vector<Range> by_head = allotter.divide(width, grain.head);
  const bool nests = std::ranges::all_of(by_head, [&](Range range) {
    return range.empty() || range.first / grain.group == (range.end - 1) / grain.group ||
           (range.first % grain.group == 0 && range.end % grain.group == 0);
  });
  return nests ? by_head : by_group;
}

class Casting {
 public:
  Casting(const Plan& plan, const std::vector<double>& shares)
      : plan_(plan), even_(shares), running_(shares), roles_(plan.ops.size()), use_counts_(plan.ops.size()) {}

  std::vector<Role> run() && {
    for (const Op& op : plan_.ops) {
      for (const ValueId input : op.inputs) ++use_counts_[index_of(input)];
    }
    for (size_t i = 0; i + 1 < plan_.ops.size(); ++i) {
      Role& role = roles_[i];
      role.division = division_of(i);
      role.is_term = role.is_summed = !role.division.empty() || takes_terms(plan_.ops[i]);
    }
    if (std::holds_alternative<ops::Linear>(plan_.ops.back().kind))
      roles_.back() = {even_.divide(plan_.output_width(), kUsualUnit), true};
    find_insides();
    return std::move(roles_);
  }

 private:
  bool ends_block(size_t op) const { return std::ranges::binary_search(plan_.block_ends, id_at<ValueId>(op)); }

  std::vector<Range> division_of(size_t i) {
    const Op& op = plan_.ops[i];
    // As the output's, so that a tied table is held once.
    if (const auto* embed = std::get_if<ops::Embed>(&op.kind); embed != nullptr && embed->by == ops::Embed::By::token)
      return even_.divide(plan_[embed->table].rows, kUsualUnit);
    std::vector<WeightId> matrices;
    Grain grain = Grain{}.with(kUsualUnit);
    if (const auto* mixture = std::get_if<ops::Moe>(&op.kind)) {
      for (const ops::Expert& expert : mixture->experts) matrices.push_back(expert.down.matrix);
    } else if (ends_block(i)) {
      matrices.push_back(std::get<ops::Linear>(op.kind).projection.matrix);
      grain = grain_of(plan_, op.inputs.front());
    } else {
      return {};
    }
    for (const WeightId matrix : matrices) grain = grain.with(plan_[matrix].column_unit());
    const Weight& first = plan_[matrices.front()];
    std::vector<Range> division = divide_at(grain, first.columns, running_);
    const auto bytes = static_cast<double>(matrices.size() * first.rows * first.row_bytes());
    running_.account_for(division, bytes / static_cast<double>(first.columns));
    return division;
  }

  // Such an op is linear in those inputs, so the sum can wait until after it.
  bool takes_terms(const Op& op) {
    std::span<const ValueId> terms = op.inputs;
    const auto* linear = std::get_if<ops::Linear>(&op.kind);
    if (std::holds_alternative<ops::Gate>(op.kind)) {
      terms = terms.last(1);
    } else if (linear != nullptr) {
      const bool rounds_its_input = format_of(plan_[linear->projection.matrix].type).weights > 1;
      if (linear->projection.bias || linear->multiplier || linear->activation != Activation::none || rounds_its_input)
        return false;
    } else if (!std::holds_alternative<ops::Add>(op.kind)) {
      return false;
    }
    const auto is_free = [&](ValueId term) {
      return roles_[index_of(term)].is_term && use_counts_[index_of(term)] == 1;
    };
    if (!std::ranges::all_of(terms, is_free)) return false;
    for (const ValueId term : terms) roles_[index_of(term)].is_summed = false;
    return true;
  }

  void find_insides() {
    const std::vector<size_t> writers = kv_cache_writers(plan_);
    for (size_t i = plan_.ops.size(); i-- > 0;) {
      const Op& op = plan_.ops[i];
      const bool begins_block = std::holds_alternative<ops::Linear>(op.kind);
      if (!ends_block(i) && (!roles_[i].is_inside_block || begins_block)) continue;
      for (const ValueId input : op.inputs) roles_[index_of(input)].is_inside_block = !roles_[index_of(input)].is_term;
      if (const std::optional<KvCacheId> read = kv_cache_read_by(op))
        roles_[writers[index_of(*read)]].is_inside_block = true;
    }
  }

  const Plan& plan_;
  const Allotter even_;
  Allotter running_;
  std::vector<Role> roles_;
  std::vector<size_t> use_counts_;
};

}  // namespace

std::vector<Role> roles_in(const Plan& plan, const std::vector<double>& shares) { return Casting(plan, shares).run(); }

}  // namespace samovar::cluster
