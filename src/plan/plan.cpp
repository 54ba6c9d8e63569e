#include "plan/plan.h"

#include <algorithm>
#include <cmath>

namespace samovar {
namespace {

template <class Kind>
concept KeepsState = Kind::kKeepsState;

}  // namespace

double RopeTable::magnitude_at(size_t position) const {
  const size_t whole_contexts = position / original_context;
  return growth == 0 ? magnitude : magnitude * (1 + growth * std::log1p(whole_contexts));
}

// Angles are computed in double precision: far into a context, a float is off by hundredths of a radian.
void RopeTable::write_angles(const Position& position, size_t context, float* out) const {
  const std::vector<double>& chosen = frequencies_in(context);
  const double length = magnitude_at(position[index_of(Axis::time)]);
  for (size_t i = 0; i < chosen.size(); ++i) {
    const double angle = static_cast<double>(coordinate(position, i)) * chosen[i];
    out[i] = static_cast<float>(std::cos(angle) * length);
    out[chosen.size() + i] = static_cast<float>(std::sin(angle) * length);
  }
}

bool Op::keeps_state() const {
  return std::visit([]<class Kind>(const Kind&) { return KeepsState<Kind>; }, kind);
}

size_t Plan::layer_of(size_t op) const {
  return std::max<size_t>(std::ranges::upper_bound(layer_starts, op) - layer_starts.begin(), 1) - 1;
}

size_t Plan::default_context() const {
  size_t context = trained_context;
  for (const RopeTable& table : ropes) {
    if (table.frequencies_in(context) != table.frequencies) context = table.original_context;
  }
  return context;
}

// A view is read from the last evaluated slot, so its window begins one slot earlier than the next token's would.
size_t Plan::longest_window() const {
  size_t longest = 0;
  for (const KvCache& kv_cache : kv_caches) {
    if (kv_cache.window) longest = std::max(longest, *kv_cache.window + (kv_cache.view_of ? 1 : 0));
  }
  return longest;
}

bool Plan::is_recurrent() const { return std::ranges::any_of(ops, &Op::keeps_state); }

bool Plan::is_causal() const {
  return std::ranges::all_of(ops, [](const Op& op) {
    const auto* attention = std::get_if<ops::Attention>(&op.kind);
    return attention == nullptr || attention->is_causal;
  });
}

bool Plan::needs_whole_spans() const {
  return std::ranges::any_of(ops, [](const Op& op) {
    const auto* attention = std::get_if<ops::Attention>(&op.kind);
    return attention != nullptr && attention->sees_whole_span;
  });
}

bool Plan::has_experts() const {
  return std::ranges::any_of(ops, [](const Op& op) { return std::holds_alternative<ops::Moe>(op.kind); });
}

std::vector<Rows> rows_needed(const Plan& plan) {
  std::vector<Rows> rows(plan.ops.size(), Rows::outputs);
  for (size_t i = plan.ops.size(); i-- > 0;) {
    if (std::holds_alternative<ops::KvWrite>(plan.ops[i].kind) || plan.ops[i].keeps_state()) rows[i] = Rows::all;
    if (const auto* exchange = std::get_if<ops::Exchange>(&plan.ops[i].kind)) rows[i] = exchange->rows;
    if (rows[i] != Rows::all) continue;
    for (const ValueId input : plan.ops[i].inputs) rows[index_of(input)] = Rows::all;
  }
  return rows;
}

std::vector<size_t> kv_cache_writers(const Plan& plan) {
  std::vector<size_t> writers(plan.kv_caches.size());
  for (size_t i = plan.ops.size(); i-- > 0;) {
    if (const auto* write = std::get_if<ops::KvWrite>(&plan.ops[i].kind)) writers[index_of(write->kv_cache)] = i;
  }
  for (size_t i = 0; i < writers.size(); ++i) {
    if (const std::optional<KvCacheId> viewed = plan.kv_caches[i].view_of) writers[i] = writers[index_of(*viewed)];
  }
  return writers;
}

}  // namespace samovar
