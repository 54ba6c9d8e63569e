#include "plan/share.h"

#include <algorithm>

namespace samovar {
namespace {

// Of both sides. A value is handed over at the end of the turn that makes it, however much later it is used.
std::vector<Turn> all_turns(const Plan& plan, const Placement& placement) {
  std::vector<bool> crosses(plan.ops.size());
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    for (const ValueId input : plan.ops[i].inputs) {
      if (placement[index_of(input)] != placement[i]) crosses[index_of(input)] = true;
    }
  }
  std::vector<Turn> turns{{}};
  for (size_t i = 0, offset = 0; i < plan.ops.size(); turns.back().end = ++i) {
    if (i > 0 && placement[i] != placement[i - 1]) {
      turns.push_back({.begin = i, .takes = turns.back().gives});
      offset = 0;
    }
    if (!crosses[i]) continue;
    turns.back().gives.push_back({id_at<ValueId>(i), offset});
    offset += plan.ops[i].width;
  }
  return turns;
}

}  // namespace

Share share_of(const Plan& plan, const Placement& placement, Side side) {
  Share share{.holds_store = std::vector<bool>(plan.stores.size()),
              .last_uses = std::vector<size_t>(plan.ops.size()),
              .gives_logits = placement.back() == side};
  for (const Turn& turn : all_turns(plan, placement)) {
    for (const Handover& given : turn.gives)
      share.baton_width = std::max(share.baton_width, given.offset + plan[given.value].width);
    if (placement[turn.begin] == side) share.turns.push_back(turn);
  }
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    if (placement[i] != side) continue;
    for (const ValueId input : plan.ops[i].inputs) share.last_uses[index_of(input)] = i;
    if (const auto* remember = std::get_if<ops::Remember>(&plan.ops[i].kind))
      share.holds_store[index_of(remember->store)] = true;
    if (const auto* attend = std::get_if<ops::Attend>(&plan.ops[i].kind))
      ensure(share.holds_store[index_of(attend->store)], "attention is on the side of its store");
  }
  return share;
}

Share whole_of(const Plan& plan) { return share_of(plan, Placement(plan.ops.size(), Side::cpu), Side::cpu); }

}  // namespace samovar
