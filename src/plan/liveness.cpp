#include "plan/liveness.h"

#include <algorithm>

namespace samovar {

Liveness::Liveness(const Plan& plan, const Partition& partition) : plan_(plan), last_readers_(plan.ops.size()) {
  for (const GraphSplit& split : partition.splits) {
    for (size_t op = split.begin; op < split.end; ++op) {
      for (const ValueId input : plan.ops[op].inputs) last_readers_[index_of(input)] = op;
    }
  }
}

std::vector<ValueId> Liveness::last_read_by(size_t op) const {
  std::vector<ValueId> values;
  for (const ValueId input : plan_.ops[op].inputs) {
    if (!is_read_after(input, op) && std::ranges::count(values, input) == 0) values.push_back(input);
  }
  return values;
}

}  // namespace samovar
