#include "plan/partition.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/op_members.h"

namespace samovar {
namespace {

// The graph splits of all sides. A boundary tensor is an output of the split that computes it. It is an input of the
// first split of each other side that reads it, and that side keeps a copy. The link keeps none, so it is an input of
// each exchange that reads it.
std::vector<GraphSplit> all_graph_splits(const Plan& plan, const Placement& placement) {
  std::vector<GraphSplit> splits;
  std::vector<size_t> split_of_op;
  std::set<std::pair<ValueId, Side>> copied;
  std::map<ValueId, size_t> last_readers;
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    const Side side = placement[i];
    if (i == 0 || plan.ends_pass(i - 1) || side != placement[i - 1] || side == Side::link)
      splits.push_back({.begin = i, .pass = plan.pass_of(i)});
    splits.back().end = i + 1;
    split_of_op.push_back(splits.size() - 1);
    for (const ValueId input : plan.ops[i].inputs) {
      if (side != Side::link && (placement[index_of(input)] == side || !copied.emplace(input, side).second)) continue;
      splits.back().inputs.push_back({input});
      last_readers[input] = splits.size() - 1;
    }
  }

  // Gives each boundary tensor the first place that fits in the staging row, and frees it after its last reader.
  std::map<size_t, ValueId> held;  // by offset
  std::map<ValueId, size_t> offsets;
  for (const auto& last_reader : last_readers) {
    const ValueId value = last_reader.first;
    const size_t split = split_of_op[index_of(value)];
    std::erase_if(held, [&](const auto& place) { return last_readers.at(place.second) <= split; });
    size_t offset = 0;
    for (const auto& [start, other] : held) {
      if (start < offset + plan[value].width) offset = start + plan[other].width;
    }
    offsets[value] = offset;
    held[offset] = value;
    splits[split].outputs.push_back({value, offset});
  }
  for (GraphSplit& split : splits) {
    for (BoundaryTensor& input : split.inputs) input.offset = offsets.at(input.value);
  }
  return splits;
}

}  // namespace

Partition partition_of(const Plan& plan, const Placement& placement, Side side) {
  Partition partition{.gives_logits = placement.back() == side};
  for (const GraphSplit& split : all_graph_splits(plan, placement)) {
    for (const BoundaryTensor& output : split.outputs)
      partition.staging_width = std::max(partition.staging_width, output.offset + plan[output.value].width);
    if (placement[split.begin] == side) partition.splits.push_back(split);
  }
  for (const size_t writer : kv_cache_writers(plan)) partition.holds_kv_cache.push_back(placement[writer] == side);
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    if (placement[i] != side) continue;
    if (const std::optional<KvCacheId> read = kv_cache_read_by(plan.ops[i]))
      ensure(partition.holds_kv_cache[index_of(*read)], "an op is on the side of the KV cache that it reads");
  }
  return partition;
}

Partition whole_partition(const Plan& plan) { return partition_of(plan, all_on_cpu(plan), Side::cpu); }

Placement all_on_cpu(const Plan& plan) {
  Placement placement;
  for (const Op& op : plan.ops)
    placement.push_back(std::holds_alternative<ops::Exchange>(op.kind) ? Side::link : Side::cpu);
  return placement;
}

}  // namespace samovar
