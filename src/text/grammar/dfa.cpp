#include "text/grammar/dfa.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr size_t kWorkOfEdge = 4;
constexpr size_t kWorkOfRange = 4;

[[noreturn]] void too_many_combinations() { fail("The pattern has too many combinations to follow. Simplify it."); }

// Sets each state's distance to acceptance, by a breadth-first search back from the accepting states. Then drops the
// edges into dead states, from which no accepting state can be reached.
void measure_distances(DfaTable& table) {
  std::vector<std::vector<size_t>> sources(table.states.size());
  std::vector<size_t> reached;
  for (size_t i = 0; i < table.states.size(); ++i) {
    if (table.states[i].distance == 0) reached.push_back(i);
    for (const DfaTable::Edge& edge : table.states[i].edges) sources[edge.to].push_back(i);
  }
  for (size_t next = 0; next < reached.size(); ++next) {
    table.max_distance = table.states[reached[next]].distance;
    for (const size_t source : sources[reached[next]]) {
      if (table.states[source].distance != kUnbounded) continue;
      table.states[source].distance = table.max_distance + 1;
      reached.push_back(source);
    }
  }
  for (DfaTable::State& state : table.states) {
    std::erase_if(state.edges,
                  [&](const DfaTable::Edge& edge) { return table.states[edge.to].distance == kUnbounded; });
  }
}

// Compiles a regex to an NFA (Thompson's construction), and determinizes that on demand (the subset construction).
//
// A DFA state is a set of threads. A thread is an NFA node, together with the look-aheads that it has passed and that
// are still undecided. Each look-ahead is itself a set of threads, which reads the same text until it has matched or
// failed.
class SubsetConstruction {
 public:
  using SetId = size_t;
  static constexpr SetId kFailed = 0;  // the empty set of threads

  SubsetConstruction(const Regex& regex, size_t& budget) : budget_(budget) {
    intern({});
    nodes_.push_back({NfaNode::Kind::accept});
    nodes_.push_back({NfaNode::Kind::split, {kAccept, kAnyRest + 1}});
    nodes_.push_back({NfaNode::Kind::character, {kAnyRest}, &any_character_});
    start_ = set_from(compile(regex, kAccept), true);
  }

  SetId start() const { return start_; }

  void spend(size_t work) {
    if (work > budget_) too_many_combinations();
    budget_ -= work;
  }

  // Partitions the alphabet into classes of characters that no part of the pattern tells apart, so that one character
  // of each class is enough to compute a state's transitions.
  std::vector<CharacterSet> character_classes() {
    std::set<CharacterSet> distinct;
    for (const CharacterSet* set : character_sets_) distinct.insert(*set);
    std::set<char32_t> boundaries{0, kLastCharacter + 1};
    for (const CharacterSet& set : distinct) {
      for (const auto [first, last] : set.ranges()) boundaries.insert({first, last + 1});
    }
    std::map<std::vector<bool>, std::vector<CharacterSet::Range>> ranges_by_membership;
    for (auto first = boundaries.begin(); std::next(first) != boundaries.end(); ++first) {
      spend(1 + distinct.size() / 4);
      std::vector<bool> membership;
      membership.reserve(distinct.size());
      for (const CharacterSet& set : distinct) membership.push_back(set.has(*first));
      ranges_by_membership[membership].push_back({*first, *std::next(first) - 1});
    }
    std::vector<CharacterSet> classes;
    classes.reserve(ranges_by_membership.size());
    for (auto& [membership, ranges] : ranges_by_membership) classes.emplace_back(std::move(ranges));
    return classes;
  }

  bool accepts(SetId set) {
    spend(sets_[set]->size());
    return std::ranges::any_of(*sets_[set], [&](const Thread& thread) {
      const auto holds = [&](const Lookahead& pending) { return accepts(pending.first) == pending.second; };
      return thread.first == kAccept && std::ranges::all_of(thread.second, holds);
    });
  }

  SetId advance(SetId set, char32_t character) {
    spend(1);
    if (const auto known = transitions_.find({set, character}); known != transitions_.end()) return known->second;
    std::vector<Thread> moved;
    for (const auto& [node, lookaheads] : *sets_[set]) {
      spend(1);
      if (nodes_[node].kind != NfaNode::Kind::character || !nodes_[node].characters->has(character)) continue;
      Thread thread{nodes_[node].next.front(), {}};
      const auto survives = [&](const Lookahead& old) {
        return require(thread, advance(old.first, character), old.second);
      };
      if (std::ranges::all_of(lookaheads, survives)) moved.push_back(std::move(thread));
    }
    return transitions_[{set, character}] = epsilon_closure(std::move(moved), false);
  }

 private:
  static constexpr size_t kNoRepeat = SIZE_MAX;

  struct NfaNode {
    enum class Kind { accept, character, split, at_start, lookahead, negative_lookahead };

    Kind kind;
    std::vector<size_t> next;  // for a look-ahead: the node after it, and then its own first node
    const CharacterSet* characters = nullptr;
    size_t repeat = kNoRepeat;  // the innermost enclosing repeat that has several copies
  };

  // A counted repeat is unrolled: its part is compiled once for each count. The copies are contiguous in nodes_, with
  // the last copy first.
  struct Repeat {
    Bounds count;
    size_t outer;
    size_t first_node;
    size_t copy_count;
    size_t copy_size = 0;

    // The fewest and the most repetitions that remain after the copy that contains `node`.
    std::pair<size_t, size_t> remaining_after(size_t node) const {
      const size_t done = copy_count - (node - first_node) / copy_size;
      return {count.lowest - std::min<size_t>(count.lowest, done),
              count.highest == kUnbounded ? kUnbounded : count.highest - done};
    }
  };

  using Lookahead = std::pair<SetId, bool>;               // an undecided look-ahead, and whether it must match
  using Thread = std::pair<size_t, std::set<Lookahead>>;  // an NFA node and its undecided look-aheads

  static constexpr size_t kAccept = 0;
  static constexpr size_t kAnyRest = 1;  // a loop over any text; every look-ahead ends in it

  size_t add(NfaNode node) {
    spend(1);
    node.repeat = open_repeat_;
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  // Adds the NFA nodes of `regex`, which lead on to `next` after a match. Returns the first of them.
  size_t compile(const Regex& regex, size_t next) {
    spend(1);
    switch (regex.kind) {
      case Regex::Kind::sequence:
        for (size_t i = regex.parts.size(); i-- > 0;) next = compile(regex.parts[i], next);
        return next;
      case Regex::Kind::choice: {
        NfaNode split{NfaNode::Kind::split};
        for (const Regex& part : regex.parts) split.next.push_back(compile(part, next));
        return add(std::move(split));
      }
      case Regex::Kind::repeat:
        return compile_repeat(regex.parts.front(), regex.count, next);
      case Regex::Kind::character:
        character_sets_.insert(&regex.characters);
        return add({NfaNode::Kind::character, {next}, &regex.characters});
      case Regex::Kind::start:
        return add({NfaNode::Kind::at_start, {next}});
      case Regex::Kind::end:
        return add({NfaNode::Kind::negative_lookahead, {next, kAnyRest + 1}});
      case Regex::Kind::lookahead:
      case Regex::Kind::negative_lookahead:
        break;
    }
    const NfaNode::Kind kind =
        regex.kind == Regex::Kind::lookahead ? NfaNode::Kind::lookahead : NfaNode::Kind::negative_lookahead;
    return add({kind, {next, compile(regex.parts.front(), kAnyRest)}});
  }

  size_t compile_repeat(const Regex& part, Bounds count, size_t next) {
    if (count.lowest > count.highest) return add({NfaNode::Kind::split});
    const bool is_unbounded = count.highest == kUnbounded;
    const size_t copy_count = is_unbounded ? std::max(count.lowest, 1U) : count.highest;
    const size_t outer = open_repeat_;
    if (copy_count > 1) {
      open_repeat_ = repeats_.size();
      repeats_.push_back({count, outer, nodes_.size(), copy_count});
    }
    size_t first = next;
    for (size_t done = copy_count; done > 0; --done) {
      const size_t after_copy = add({NfaNode::Kind::split, {first}});
      first = compile(part, after_copy);
      if (done == copy_count && is_unbounded) nodes_[after_copy].next.push_back(first);
      if (done < copy_count && done >= count.lowest) nodes_[after_copy].next.push_back(next);
      if (copy_count > 1) repeats_[open_repeat_].copy_size = nodes_.size() - after_copy;
    }
    open_repeat_ = outer;
    return count.lowest == 0 ? add({NfaNode::Kind::split, {first, next}}) : first;
  }

  // Threads at the same position in different copies of a repeat differ only in how many repetitions remain. A thread
  // is redundant if its neighbours together allow all of its counts. Dropping those leaves (\S+\s*){30,100} with two
  // threads instead of a hundred.
  void drop_covered(std::set<Thread>& threads) {
    std::map<std::pair<size_t, size_t>, std::vector<size_t>> by_position;  // the later copies first
    for (const auto& [node, lookaheads] : threads) {
      if (!lookaheads.empty()) continue;
      for (size_t repeat = nodes_[node].repeat; repeat != kNoRepeat; repeat = repeats_[repeat].outer) {
        spend(1);
        by_position[{repeat, (node - repeats_[repeat].first_node) % repeats_[repeat].copy_size}].push_back(node);
      }
    }
    for (auto& [position, nodes] : by_position) {
      std::erase_if(nodes, [&](size_t node) { return !threads.contains({node, {}}); });
      const Repeat& repeat = repeats_[position.first];
      std::optional<size_t> covered_to;  // the highest count that the threads kept so far allow
      for (size_t i = 0; i < nodes.size(); ++i) {
        const auto [fewest, most] = repeat.remaining_after(nodes[i]);
        const size_t uncovered = covered_to ? std::max(fewest, *covered_to + 1) : fewest;
        if (uncovered > most || (i + 1 < nodes.size() && repeat.remaining_after(nodes[i + 1]).first <= uncovered)) {
          threads.erase({nodes[i], {}});
        } else {
          covered_to = most;
        }
      }
    }
  }

  // Makes the thread depend on a look-ahead, and returns false if that fails the thread. A look-ahead that has already
  // matched or failed is not stored.
  bool require(Thread& thread, SetId look, bool must_match) const {
    const bool has_matched = sets_[look]->contains({kAnyRest, {}});
    if (look == kFailed || has_matched) return has_matched == must_match;
    thread.second.insert({look, must_match});
    return true;
  }

  SetId set_from(size_t node, bool is_at_start) { return epsilon_closure({{node, {}}}, is_at_start); }

  // Follows each thread along the edges that read nothing, until it reads a character or accepts.
  SetId epsilon_closure(std::vector<Thread> open, bool is_at_start) {
    std::set<Thread> seen;
    while (!open.empty()) {
      Thread thread = std::move(open.back());
      open.pop_back();
      spend(1 + thread.second.size());
      if (!seen.insert(thread).second) continue;
      const NfaNode& node = nodes_[thread.first];
      if (node.kind == NfaNode::Kind::split || (node.kind == NfaNode::Kind::at_start && is_at_start)) {
        for (const size_t next : node.next) open.emplace_back(next, thread.second);
      } else if (node.kind == NfaNode::Kind::lookahead || node.kind == NfaNode::Kind::negative_lookahead) {
        thread.first = node.next.front();
        const SetId look = set_from(node.next.back(), is_at_start);
        if (require(thread, look, node.kind == NfaNode::Kind::lookahead)) open.push_back(std::move(thread));
      }
    }
    std::erase_if(seen, [&](const Thread& thread) {
      return nodes_[thread.first].kind > NfaNode::Kind::character && thread.first != kAnyRest;
    });
    drop_covered(seen);
    return intern(std::move(seen));
  }

  SetId intern(std::set<Thread> threads) {
    const auto [entry, is_new] = ids_.emplace(std::move(threads), sets_.size());
    if (is_new) sets_.push_back(&entry->first);
    return entry->second;
  }

  size_t& budget_;
  const CharacterSet any_character_ = CharacterSet::all();
  std::vector<NfaNode> nodes_;
  std::vector<Repeat> repeats_;
  size_t open_repeat_ = kNoRepeat;
  std::set<const CharacterSet*> character_sets_;
  std::map<std::set<Thread>, SetId> ids_;
  std::vector<const std::set<Thread>*> sets_;
  std::map<std::pair<SetId, char32_t>, SetId> transitions_;
  SetId start_ = kFailed;
};

}  // namespace

// A build that fails uses up all the steps that it was given, so one DFA gets at most kBudget of the grammar's budget.
Dfa Dfa::for_grammar(const Regex& regex, Grammar& grammar, size_t reserve) {
  size_t budget = std::min(kBudget, grammar.build_budget() - std::min(reserve, grammar.build_budget()));
  grammar.set_build_budget(grammar.build_budget() - budget);
  Dfa dfa(regex, budget);
  grammar.set_build_budget(grammar.build_budget() + budget);
  return dfa;
}

Dfa::Dfa(const Regex& regex, size_t& budget) {
  SubsetConstruction builder(regex, budget);
  const std::vector<CharacterSet> classes = builder.character_classes();
  std::vector<SubsetConstruction::SetId> sets{builder.start()};
  std::map<SubsetConstruction::SetId, size_t> states{{builder.start(), 0}};
  std::map<std::vector<size_t>, size_t> unions;  // from a list of classes to their union's index in sets_
  const auto union_of = [&](const std::vector<size_t>& members) {
    const auto [entry, is_new] = unions.try_emplace(members, sets_.size());
    if (!is_new) return entry->second;
    std::vector<CharacterSet::Range> ranges;
    for (const size_t member : members) std::ranges::copy(classes[member].ranges(), std::back_inserter(ranges));
    const size_t range_count = ranges.size();
    builder.spend(range_count + kWorkOfRange * sets_.emplace_back(std::move(ranges)).ranges().size());
    return entry->second;
  };
  while (states_.size() < sets.size()) {
    const SubsetConstruction::SetId set = sets[states_.size()];
    std::map<size_t, std::vector<size_t>> classes_to;
    for (size_t i = 0; i < classes.size(); ++i) {
      const SubsetConstruction::SetId next = builder.advance(set, classes[i].ranges().front().first);
      if (next == SubsetConstruction::kFailed) continue;
      const auto [entry, is_new] = states.emplace(next, sets.size());
      if (is_new) sets.push_back(next);
      classes_to[entry->second].push_back(i);
    }
    if (sets.size() > DfaTable::kMaxStates) too_many_combinations();
    builder.spend(kWorkOfEdge * classes_to.size());
    State& state = states_.emplace_back(State{.accepts = builder.accepts(set)});
    for (const auto& [to, members] : classes_to) state.edges.push_back({union_of(members), to});
  }
}

bool Dfa::matches(std::string_view text) const {
  size_t state = 0;
  for (; !text.empty(); text.remove_prefix(first_character(text).size)) {
    const std::vector<Edge>& edges = states_[state].edges;
    const auto edge = std::ranges::find_if(
        edges, [&](const Edge& one) { return sets_[one.characters].has(first_character(text).code); });
    if (edge == edges.end()) return false;
    state = edge->to;
  }
  return states_[state].accepts;
}

RuleId Dfa::add_to(Grammar& grammar, const Regex::CharacterEncoder& encode, uint32_t longest) const {
  std::vector<RuleId> characters(sets_.size());
  std::ranges::transform(sets_, characters.begin(), encode);
  DfaTable table;
  table.states.reserve(states_.size());
  for (const State& state : states_) {
    DfaTable::State& copy = table.states.emplace_back();
    if (state.accepts) copy.distance = 0;
    for (const Edge& edge : state.edges) {
      const bool can_be_written = grammar[characters[edge.characters]].kind == Rule::Kind::character;
      if (can_be_written) copy.edges.push_back({characters[edge.characters], static_cast<uint32_t>(edge.to)});
    }
  }
  measure_distances(table);
  return grammar.dfa(std::move(table), longest);
}

}  // namespace samovar
