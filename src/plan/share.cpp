#include "plan/share.h"

#include <algorithm>
#include <map>
#include <set>

namespace samovar {
namespace {

// Of all sides. A value is given in the turn that makes it. Another side takes it when it first needs it, and keeps it;
// the link keeps nothing.
std::vector<Turn> all_turns(const Plan& plan, const Placement& placement) {
  std::vector<Turn> turns;
  std::vector<size_t> turn_of_op;
  std::set<std::pair<ValueId, Side>> taken;
  std::map<ValueId, size_t> last_takes;
  for (size_t i = 0; i < plan.ops.size(); turns.back().end = ++i) {
    const Side side = placement[i];
    if (i == 0 || side != placement[i - 1] || side == Side::link) turns.push_back({.begin = i});
    turn_of_op.push_back(turns.size() - 1);
    for (const ValueId input : plan.ops[i].inputs) {
      if (side != Side::link && (placement[index_of(input)] == side || !taken.emplace(input, side).second)) continue;
      turns.back().takes.push_back({input});
      last_takes[input] = turns.size() - 1;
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
    turns[turn].gives.push_back({value, offset});
  }
  for (Turn& turn : turns) {
    for (Handover& take : turn.takes) take.offset = offsets.at(take.value);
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

Share whole_of(const Plan& plan) { return share_of(plan, all_on_cpu(plan), Side::cpu); }

Placement all_on_cpu(const Plan& plan) {
  Placement placement;
  for (const Op& op : plan.ops)
    placement.push_back(std::holds_alternative<ops::Exchange>(op.kind) ? Side::link : Side::cpu);
  return placement;
}

}  // namespace samovar
