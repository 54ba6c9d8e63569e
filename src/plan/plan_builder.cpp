#include "plan/plan_builder.h"

#include <algorithm>

#include "base/error.h"
#include "plan/draft_pass.h"

namespace samovar {
namespace {

std::vector<ValueId> ids_of(const std::vector<Value>& values) {
  std::vector<ValueId> ids(values.size());
  std::ranges::transform(values, ids.begin(), &Value::id);
  return ids;
}

}  // namespace

Value operator+(Value left, Value right) { return left.builder->sum(left, right); }
Value operator*(Value x, double factor) { return x.builder->scale(x, static_cast<float>(factor)); }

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

void PlanBuilder::enter_layer(std::optional<size_t> layer) {
  std::vector<size_t>& starts = plan_.layer_starts;
  if (!layer && starts.size() != plan_.layer_count) return;
  if (plan_.draft_pass) return;
  starts.resize(std::max(starts.size(), layer.value_or(plan_.layer_count) + 1), plan_.ops.size());
}

Value PlanBuilder::embed(const ops::Embed& op) {
  if (op.by == ops::Embed::By::position) plan_.position_limit = plan_[op.table].rows;
  return append({op, {}, plan_[op.table].columns});
}

Value PlanBuilder::read_media(size_t first_column, size_t width) {
  plan_.media_width = std::max(plan_.media_width, first_column + width);
  return append({ops::ReadMedia{first_column}, {}, width});
}

Value PlanBuilder::replace_with_media(Value x) {
  plan_.media_width = std::max(plan_.media_width, x.width);
  return append({ops::ReadMedia{}, {x.id}, x.width});
}

Value PlanBuilder::clamp(Value x, const ops::Clamp& op) { return append({op, {x.id}, x.width}); }

Value PlanBuilder::norm(Value x, const ops::Norm& op) {
  ensure(x.width % op.size == 0, "a norm covers whole runs");
  return append({op, {x.id}, x.width});
}

Value PlanBuilder::linear(Value x, const ops::Linear& op) {
  const Weight& matrix = plan_[op.projection.matrix];
  const Weight& multiplier = op.multiplier ? plan_[op.multiplier->matrix] : matrix;
  ensure(matrix.columns == x.width && multiplier.columns == x.width && multiplier.rows == matrix.rows,
         "matrices fit their input");
  return append({op, {x.id}, matrix.rows});
}

Value PlanBuilder::end_block(Value x, const Projection& projection) {
  const Value result = linear(x, {projection});
  plan_.block_ends.push_back(result.id);
  return result;
}

Value PlanBuilder::moe(Value x, Value scores, ops::Moe op) {
  ensure(scores.width == op.experts.size() && op.router.top_k - 1 < scores.width, "each expert has a score");
  const size_t width = plan_[op.experts.front().down.matrix].rows;
  return append({std::move(op), {x.id, scores.id}, width});
}

Value PlanBuilder::sum(Value left, Value right) {
  ensure(left.width == right.width, "summands are equally wide");
  return append({ops::Add{}, {left.id, right.id}, left.width});
}

Value PlanBuilder::scale(Value x, float factor) { return append({ops::Scale{factor}, {x.id}, x.width}); }

Value PlanBuilder::gate(Value gate, Activation activation, Value x) {
  ensure(gate.width == x.width || gate.width == 1, "a gate fits its input");
  return append({ops::Gate{activation}, {gate.id, x.id}, x.width});
}

Value PlanBuilder::slice(Value x, const ops::Slice& op) {
  ensure(x.width % op.period == 0 && op.first + op.count <= op.period, "a slice lies within its runs");
  return append({op, {x.id}, x.width / op.period * op.count});
}

Value PlanBuilder::join(const std::vector<Value>& parts, size_t section_count) {
  size_t width = 0;
  for (const Value& part : parts) {
    ensure(part.width % section_count == 0, "whole runs are joined");
    width += part.width;
  }
  return append({ops::Join{section_count}, ids_of(parts), width});
}

Value PlanBuilder::rope(Value x, const ops::Rope& op) {
  ensure(x.width % op.head_size == 0 && 2 * plan_[op.table].frequencies.size() <= op.head_size, "RoPE fits its heads");
  return append({op, {x.id}, x.width});
}

KvCacheId PlanBuilder::write_kv(Value keys, Value values, const KvCache& kv_cache) {
  const auto id = id_at<KvCacheId>(plan_.kv_caches.size());
  plan_.kv_caches.push_back(kv_cache);
  rewrite_kv(keys, values, id);
  return id;
}

void PlanBuilder::rewrite_kv(Value keys, Value values, KvCacheId kv_cache) {
  const KvCache& shape = plan_[kv_cache];
  ensure(keys.width == shape.head_count * shape.keys.size && values.width == shape.head_count * shape.values.size,
         "keys and values fit their store");
  ensure(!shape.is_latent || keys.id == values.id, "a latent is both keys and values");
  append({ops::KvWrite{kv_cache}, {keys.id, values.id}});
}

Value PlanBuilder::attend(Value queries, const ops::Attention& op) {
  const KvCache& kv_cache = plan_[op.kv_cache];
  ensure(queries.width == op.head_count * kv_cache.keys.size && op.head_count % kv_cache.head_count == 0,
         "queries fit their store");
  return append({op, {queries.id}, op.head_count * kv_cache.values.size});
}

Value PlanBuilder::convolve(Value x, const ops::Convolve& op) {
  ensure(plan_[op.taps].rows == x.width, "each channel has taps");
  return append({op, {x.id}, x.width});
}

Value PlanBuilder::recur(const std::vector<Value>& inputs, const ops::Recur& op) {
  const size_t key_width = op.key_head_count * op.key_size;
  std::vector<size_t> widths{key_width, key_width, op.head_count * op.value_size, op.head_count};
  if (op.rule == ops::Recur::Rule::delta) widths.push_back(op.head_count);
  ensure(std::ranges::equal(inputs, widths, {}, &Value::width) && op.head_count % op.key_head_count == 0,
         "a recurrence's inputs fit its heads");
  return append({op, ids_of(inputs), op.head_count * op.value_size});
}

Value PlanBuilder::begin_draft_pass() {
  const size_t width = plan_[plan_.ops.back().inputs.front()].width;
  plan_.draft_pass = {.first_op = plan_.ops.size(), .first_kv_cache = plan_.kv_caches.size(), .hidden_width = width};
  return append({ops::ReadHidden{}, {}, width});
}

void PlanBuilder::end_draft_pass() { connect_draft_pass(plan_); }

Value PlanBuilder::embed_as_model() { return append(plan_.ops.front()); }

Value PlanBuilder::logits_as_model(Value x) { return linear(x, std::get<ops::Linear>(plan_.output_op().kind)); }

void PlanBuilder::write_hidden(Value x) {
  ensure(x.width == plan_.hidden_width(), "a block gives a hidden row like the one that it takes");
  append({ops::WriteHidden{}, {x.id}});
}

Value PlanBuilder::append(Op op) {
  const Value result{this, id_at<ValueId>(plan_.ops.size()), op.width};
  plan_.ops.push_back(std::move(op));
  return result;
}

}  // namespace samovar
