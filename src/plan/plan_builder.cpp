#include "plan/plan_builder.h"

#include <algorithm>

#include "base/error.h"

namespace samovar {
namespace {

template <class Id, class T>
Id intern(std::vector<T>& list, const T& item) {
  const auto index = static_cast<size_t>(std::ranges::find(list, item) - list.begin());
  if (index == list.size()) list.push_back(item);
  return id_at<Id>(index);
}

}  // namespace

Value operator+(Value left, Value right) { return left.builder->sum(left, right); }

WeightId PlanBuilder::add(const Weight& weight) { return intern<WeightId>(plan_.weights, weight); }

RopeId PlanBuilder::add(const RopeTable& table) { return intern<RopeId>(plan_.ropes, table); }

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
