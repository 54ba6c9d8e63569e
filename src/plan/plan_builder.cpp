#include "plan/plan_builder.h"

#include <algorithm>

#include "base/error.h"

namespace samovar {

Value operator+(Value left, Value right) { return left.builder->sum(left, right); }

WeightId PlanBuilder::add(const Weight& weight) {
  std::vector<WeightId>& alike = weights_at_[{weight.tensor, weight.first_row}];
  const auto known = std::ranges::find_if(alike, [&](WeightId id) { return plan_[id] == weight; });
  if (known != alike.end()) return *known;
  plan_.weights.push_back(weight);
  return alike.emplace_back(id_at<WeightId>(plan_.weights.size() - 1));
}

RopeId PlanBuilder::add(const RopeTable& table) {
  const auto index = static_cast<size_t>(std::ranges::find(plan_.ropes, table) - plan_.ropes.begin());
  if (index == plan_.ropes.size()) plan_.ropes.push_back(table);
  return id_at<RopeId>(index);
}

Value PlanBuilder::embed(const ops::Embed& op) {
  if (op.by == ops::Embed::By::position) plan_.position_limit = plan_[op.table].rows;
  return append({op, {}, plan_[op.table].columns});
}

Value PlanBuilder::norm(Value x, const ops::Norm& op) {
  ensure(x.width % plan_[op.gain].rows == 0, "a norm covers whole runs");
  return append({op, {x.id}, x.width});
}

Value PlanBuilder::linear(Value x, const ops::Linear& op) {
  const Weight& matrix = plan_[op.projection.matrix];
  const Weight& multiplier = op.multiplier ? plan_[op.multiplier->matrix] : matrix;
  ensure(matrix.columns == x.width && multiplier.columns == x.width && multiplier.rows == matrix.rows,
         "matrices fit their input");
  return append({op, {x.id}, matrix.rows});
}

Value PlanBuilder::mixture(Value x, Value scores, ops::Mixture op) {
  ensure(scores.width == op.experts.size() && op.active >= 1 && op.active <= scores.width, "each expert has a score");
  const size_t width = plan_[op.experts.front().down.matrix].rows;
  return append({std::move(op), {x.id, scores.id}, width});
}

Value PlanBuilder::sum(Value left, Value right) {
  ensure(left.width == right.width, "summands are equally wide");
  return append({ops::Add{}, {left.id, right.id}, left.width});
}

Value PlanBuilder::rope(Value x, const ops::Rope& op) {
  ensure(x.width % op.head_size == 0 && 2 * plan_[op.table].frequencies.size() <= op.head_size, "RoPE fits its heads");
  return append({op, {x.id}, x.width});
}

StoreId PlanBuilder::remember(Value keys, Value values, const Store& store) {
  ensure(keys.width == store.head_count * store.keys.size && values.width == store.head_count * store.values.size,
         "keys and values fit their store");
  const auto id = id_at<StoreId>(plan_.stores.size());
  plan_.stores.push_back(store);
  append({ops::Remember{id}, {keys.id, values.id}});
  return id;
}

Value PlanBuilder::attend(Value queries, const ops::Attend& op) {
  const Store& store = plan_[op.store];
  ensure(queries.width == op.head_count * store.keys.size && op.head_count % store.head_count == 0,
         "queries fit their store");
  return append({op, {queries.id}, op.head_count * store.values.size});
}

Value PlanBuilder::append(Op op) {
  const Value result{this, id_at<ValueId>(plan_.ops.size()), op.width};
  plan_.ops.push_back(std::move(op));
  return result;
}

}  // namespace samovar
