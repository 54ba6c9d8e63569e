#include "plan/plan.h"

#include <algorithm>

namespace samovar {

bool Plan::has_experts() const {
  return std::ranges::any_of(ops, [](const Op& op) { return std::holds_alternative<ops::Mixture>(op.kind); });
}

std::vector<Rows> rows_needed(const Plan& plan) {
  std::vector<Rows> rows(plan.ops.size(), Rows::outputs);
  for (size_t i = plan.ops.size(); i-- > 0;) {
    if (std::holds_alternative<ops::Remember>(plan.ops[i].kind)) rows[i] = Rows::all;
    if (rows[i] != Rows::all) continue;
    for (const ValueId input : plan.ops[i].inputs) rows[index_of(input)] = Rows::all;
  }
  return rows;
}

}  // namespace samovar
