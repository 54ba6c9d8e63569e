#include "plan/partition.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/op_members.h"

namespace samovar {
namespace {

// Of all sides. A value is given in the turn that makes it. Another side takes it when it first needs it, and keeps it;
// the link keeps nothing.
std::vector<GraphSplit> all_turns(const Plan& plan, const Placement& placement) {
  std::vector<GraphSplit> splits;
  std::vector<size_t> turn_of_op;
  std::set<std::pair<ValueId, Side>> taken;
  std::map<ValueId, size_t> last_takes;
  for (size_t i = 0; i < plan.ops.size(); splits.back().end = ++i) {
    const Side side = placement[i];
    if (i == 0 || side != placement[i - 1] || side == Side::link) splits.push_back({.begin = i});
    turn_of_op.push_back(splits.size() - 1);
    for (const ValueId input : plan.ops[i].inputs) {
      if (side != Side::link && (placement[index_of(input)] == side || !taken.emplace(input, side).second)) continue;
      splits.back().inputs.push_back({input});
      last_takes[input] = splits.size() - 1;
    }
  }

  std::map<size_t, ValueId> held;  // by offset
  std::map<ValueId, size_t> offsets;
  for (const auto& last_take : last_takes) {
    const ValueId value = last_take.first;
    const size_t turn = turn_of_op[index_of(value)];
    std::erase_if(held, [&](const auto& place) { return last_takes.at(place.second) <= turn; });
    size_t offset = 0;
    for (const auto& [start, other] : held) {
      if (start < offset + plan[value].width) offset = start + plan[other].width;
    }
    held[offsets[value] = offset] = value;
    splits[turn].outputs.push_back({value, offset});
  }
  for (GraphSplit& turn : splits) {
    for (BoundaryTensor& take : turn.inputs) take.offset = offsets.at(take.value);
  }
  return splits;
}

}  // namespace

Partition partition_of(const Plan& plan, const Placement& placement, Side side) {
  Partition share{.holds_kv_cache = std::vector<bool>(plan.kv_caches.size()), .gives_logits = placement.back() == side};
  for (const GraphSplit& turn : all_turns(plan, placement)) {
    for (const BoundaryTensor& given : turn.outputs)
      share.staging_width = std::max(share.staging_width, given.offset + plan[given.value].width);
    if (placement[turn.begin] == side) share.splits.push_back(turn);
  }
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    if (placement[i] != side) continue;
    if (const auto* remember = std::get_if<ops::KvWrite>(&plan.ops[i].kind))
      share.holds_kv_cache[index_of(remember->kv_cache)] = true;
    if (const std::optional<KvCacheId> read = kv_cache_read_by(plan.ops[i]))
      ensure(share.holds_kv_cache[index_of(*read)], "an op is on the side of the KV cache that it reads");
  }
  return share;
}

Partition whole_partition(const Plan& plan) { return partition_of(plan, all_on_cpu(plan), Side::cpu); }

Placement all_on_cpu(const Plan& plan) {
  Placement placement;
  for (const Op& op : plan.ops)
    placement.push_back(std::holds_alternative<ops::Exchange>(op.kind) ? Side::link : Side::cpu);
  return placement;
}

}  // namespace samovar
