#include "plan/draft_pass.h"

#include <algorithm>
#include <numeric>

namespace samovar {

void connect_draft_pass(Plan& plan) {
  DraftPass& pass = plan.draft_pass.value();
  const size_t head = pass.first_op - 1;
  const ValueId hidden = plan.ops[head].inputs.front();
  const std::vector<Rows> rows = rows_needed(plan);
  const std::vector<Op> described = plan.ops;

  std::vector<size_t> latest_copies(described.size());  // for each described op, its index in the plan
  std::iota(latest_copies.begin(), latest_copies.end(), 0);
  const auto copy = [&](size_t index, Op op) {
    for (ValueId& input : op.inputs) input = id_at<ValueId>(latest_copies[index_of(input)]);
    latest_copies[index] = plan.ops.size();
    plan.ops.push_back(std::move(op));
  };

  plan.ops.resize(head);
  plan.ops.push_back({ops::WriteHidden{}, {hidden}});
  for (size_t i = head + 1; i < described.size(); ++i) {
    if (rows[i] != Rows::all) continue;
    const bool reads_hidden = std::holds_alternative<ops::ReadHidden>(described[i].kind);
    copy(i, reads_hidden ? Op{ops::Delay{}, {hidden}, pass.hidden_width} : described[i]);
    pass.writes_kv = true;
  }
  copy(head, described[head]);
  pass.first_op = plan.ops.size();
  for (size_t i = head + 1; i < described.size(); ++i) copy(i, described[i]);
  for (ValueId& end : plan.block_ends) end = id_at<ValueId>(latest_copies[index_of(end)]);
}

}  // namespace samovar
