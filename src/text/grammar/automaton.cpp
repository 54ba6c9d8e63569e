#include "text/grammar/automaton.h"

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

// Searches back from the states that accept, and drops the edges to those that it does not reach.
void measure_distances(StateTable& table) {
  std::vector<std::vector<size_t>> sources(table.states.size());
  std::vector<size_t> reached;
  for (size_t i = 0; i < table.states.size(); ++i) {
    if (table.states[i].distance == 0) reached.push_back(i);
    for (const StateTable::Edge& edge : table.states[i].edges) sources[edge.to].push_back(i);
  }
  for (size_t next = 0; next < reached.size(); ++next) {
    table.farthest = table.states[reached[next]].distance;
    for (const size_t source : sources[reached[next]]) {
      if (table.states[source].distance != kUnbounded) continue;
      table.states[source].distance = table.farthest + 1;
      reached.push_back(source);
    }
  }
  for (StateTable::State& state : table.states) {
    std::erase_if(state.edges,
                  [&](const StateTable::Edge& edge) { return table.states[edge.to].distance == kUnbounded; });
  }
}

// The subset construction, where each thread of the pattern also carries the look-aheads that it has passed. Each of
// those is itself a set of threads, which reads the same text until it has matched or failed.
class SubsetBuilder {
 public:
  using SetId = size_t;
  static constexpr SetId kFailed = 0;

  SubsetBuilder(const Regex& regex, size_t& budget) : budget_(budget) {
    intern({});
    nodes_.push_back({Node::Kind::accept});
    nodes_.push_back({Node::Kind::fork, {kAccept, kAnyRest + 1}});
    nodes_.push_back({Node::Kind::character, {kAnyRest}, &any_character_});
    start_ = set_from(compile(regex, kAccept), true);
  }

  SetId start() const { return start_; }

  void spend(size_t work) {
    if (work > budget_) too_many_combinations();
    budget_ -= work;
  }

  // The characters that no part of the pattern tells apart.
  std::vector<CharacterSet> character_classes() {
    std::set<CharacterSet> distinct;
    for (const CharacterSet* set : character_sets_) distinct.insert(*set);
    std::set<char32_t> firsts{0, kLastCharacter + 1};
    for (const CharacterSet& set : distinct) {
      for (const auto [first, last] : set.ranges()) firsts.insert({first, last + 1});
    }
    std::map<std::vector<bool>, std::vector<CharacterSet::Range>> alike;
    for (auto first = firsts.begin(); std::next(first) != firsts.end(); ++first) {
      spend(1 + distinct.size() / 4);
      std::vector<bool> membership;
      membership.reserve(distinct.size());
      for (const CharacterSet& set : distinct) membership.push_back(set.has(*first));
      alike[membership].push_back({*first, *std::next(first) - 1});
    }
    std::vector<CharacterSet> classes;
    classes.reserve(alike.size());
    for (auto& [membership, ranges] : alike) classes.emplace_back(std::move(ranges));
    return classes;
  }

  bool accepts(SetId set) {
    spend(sets_[set]->size());
    return std::ranges::any_of(*sets_[set], [&](const Thread& thread) {
      const auto holds = [&](const Condition& condition) { return accepts(condition.first) == condition.second; };
      return thread.first == kAccept && std::ranges::all_of(thread.second, holds);
    });
  }

  SetId after(SetId set, char32_t character) {
    spend(1);
    if (const auto known = steps_.find({set, character}); known != steps_.end()) return known->second;
    std::vector<Thread> moved;
    for (const auto& [node, conditions] : *sets_[set]) {
      spend(1);
      if (nodes_[node].kind != Node::Kind::character || !nodes_[node].characters->has(character)) continue;
      Thread thread{nodes_[node].next.front(), {}};
      const auto survives = [&](const Condition& old) {
        return require(thread, after(old.first, character), old.second);
      };
      if (std::ranges::all_of(conditions, survives)) moved.push_back(std::move(thread));
    }
    return steps_[{set, character}] = close(std::move(moved), false);
  }

 private:
  static constexpr size_t kNoRepeat = SIZE_MAX;

  struct Node {
    enum class Kind { accept, character, fork, at_start, ahead, not_ahead };

    Kind kind;
    std::vector<size_t> next;  // of a look-ahead: what follows it, and its own first node
    const CharacterSet* characters = nullptr;
    size_t repeat = kNoRepeat;  // the innermost one that has several copies
  };

  // A repeat's part is compiled once for each count. The copies lie in a row, the last one first.
  struct Repeat {
    Bounds count;
    size_t outer;
    size_t first_node;
    size_t copy_count;
    size_t copy_size = 0;

    // How many more times the part must and may come after the copy that has this node.
    std::pair<size_t, size_t> left_after(size_t node) const {
      const size_t done = copy_count - (node - first_node) / copy_size;
      return {count.lowest - std::min<size_t>(count.lowest, done),
              count.highest == kUnbounded ? kUnbounded : count.highest - done};
    }
  };

  using Condition = std::pair<SetId, bool>;  // a look-ahead under way, and whether it must match
  using Thread = std::pair<size_t, std::set<Condition>>;

  static constexpr size_t kAccept = 0;
  static constexpr size_t kAnyRest = 1;  // a loop over any text, which ends each look-ahead

  size_t add(Node node) {
    spend(1);
    node.repeat = open_repeat_;
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  // Returns the first node of the pattern, after whose match comes `next`.
  size_t compile(const Regex& regex, size_t next) {
    spend(1);
    switch (regex.kind) {
      case Regex::Kind::sequence:
        for (size_t i = regex.parts.size(); i-- > 0;) next = compile(regex.parts[i], next);
        return next;
      case Regex::Kind::choice: {
        Node fork{Node::Kind::fork};
        for (const Regex& part : regex.parts) fork.next.push_back(compile(part, next));
        return add(std::move(fork));
      }
      case Regex::Kind::repeat:
        return compile_repeat(regex.parts.front(), regex.count, next);
      case Regex::Kind::character:
        character_sets_.insert(&regex.characters);
        return add({Node::Kind::character, {next}, &regex.characters});
      case Regex::Kind::start:
        return add({Node::Kind::at_start, {next}});
      case Regex::Kind::end:
        return add({Node::Kind::not_ahead, {next, kAnyRest + 1}});
      case Regex::Kind::ahead:
      case Regex::Kind::not_ahead:
        break;
    }
    const Node::Kind kind = regex.kind == Regex::Kind::ahead ? Node::Kind::ahead : Node::Kind::not_ahead;
    return add({kind, {next, compile(regex.parts.front(), kAnyRest)}});
  }

  size_t compile_repeat(const Regex& part, Bounds count, size_t next) {
    if (count.lowest > count.highest) return add({Node::Kind::fork});
    const bool is_endless = count.highest == kUnbounded;
    const size_t copy_count = is_endless ? std::max(count.lowest, 1U) : count.highest;
    const size_t outer = open_repeat_;
    if (copy_count > 1) {
      open_repeat_ = repeats_.size();
      repeats_.push_back({count, outer, nodes_.size(), copy_count});
    }
    size_t first = next;
    for (size_t done = copy_count; done > 0; --done) {
      const size_t after_copy = add({Node::Kind::fork, {first}});
      first = compile(part, after_copy);
      if (done == copy_count && is_endless) nodes_[after_copy].next.push_back(first);
      if (done < copy_count && done >= count.lowest) nodes_[after_copy].next.push_back(next);
      if (copy_count > 1) repeats_[open_repeat_].copy_size = nodes_.size() - after_copy;
    }
    open_repeat_ = outer;
    return count.lowest == 0 ? add({Node::Kind::fork, {first, next}}) : first;
  }

  // Threads at one place in different copies differ only in how many more times the part may come. One is not needed
  // if its neighbours allow all of its counts. That leaves two threads of (\S+\s*){30,100}, and not a hundred.
  void drop_covered(std::set<Thread>& threads) {
    std::map<std::pair<size_t, size_t>, std::vector<size_t>> at_place;  // the later copies first
    for (const auto& [node, conditions] : threads) {
      if (!conditions.empty()) continue;
      for (size_t repeat = nodes_[node].repeat; repeat != kNoRepeat; repeat = repeats_[repeat].outer) {
        spend(1);
        at_place[{repeat, (node - repeats_[repeat].first_node) % repeats_[repeat].copy_size}].push_back(node);
      }
    }
    for (auto& [place, nodes] : at_place) {
      std::erase_if(nodes, [&](size_t node) { return !threads.contains({node, {}}); });
      const Repeat& repeat = repeats_[place.first];
      std::optional<size_t> covered_to;  // the highest count that the threads kept so far allow
      for (size_t i = 0; i < nodes.size(); ++i) {
        const auto [fewest, most] = repeat.left_after(nodes[i]);
        const size_t uncovered = covered_to ? std::max(fewest, *covered_to + 1) : fewest;
        if (uncovered > most || (i + 1 < nodes.size() && repeat.left_after(nodes[i + 1]).first <= uncovered)) {
          threads.erase({nodes[i], {}});
        } else {
          covered_to = most;
        }
      }
    }
  }

  // Returns false if the thread has failed. A look-ahead that is decided need not be carried.
  bool require(Thread& thread, SetId look, bool must_match) const {
    const bool has_matched = sets_[look]->contains({kAnyRest, {}});
    if (look == kFailed || has_matched) return has_matched == must_match;
    thread.second.insert({look, must_match});
    return true;
  }

  SetId set_from(size_t node, bool is_at_start) { return close({{node, {}}}, is_at_start); }

  // Follows each thread to where it reads a character.
  SetId close(std::vector<Thread> open, bool is_at_start) {
    std::set<Thread> seen;
    while (!open.empty()) {
      Thread thread = std::move(open.back());
      open.pop_back();
      spend(1 + thread.second.size());
      if (!seen.insert(thread).second) continue;
      const Node& node = nodes_[thread.first];
      if (node.kind == Node::Kind::fork || (node.kind == Node::Kind::at_start && is_at_start)) {
        for (const size_t next : node.next) open.emplace_back(next, thread.second);
      } else if (node.kind == Node::Kind::ahead || node.kind == Node::Kind::not_ahead) {
        thread.first = node.next.front();
        const SetId look = set_from(node.next.back(), is_at_start);
        if (require(thread, look, node.kind == Node::Kind::ahead)) open.push_back(std::move(thread));
      }
    }
    std::erase_if(seen, [&](const Thread& thread) {
      return nodes_[thread.first].kind > Node::Kind::character && thread.first != kAnyRest;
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
  std::vector<Node> nodes_;
  std::vector<Repeat> repeats_;
  size_t open_repeat_ = kNoRepeat;
  std::set<const CharacterSet*> character_sets_;
  std::map<std::set<Thread>, SetId> ids_;
  std::vector<const std::set<Thread>*> sets_;
  std::map<std::pair<SetId, char32_t>, SetId> steps_;
  SetId start_ = kFailed;
};

}  // namespace

// One that fails costs all the steps that it was given, so it is not given all that the grammar has.
Automaton Automaton::for_grammar(const Regex& regex, Grammar& grammar, size_t reserve) {
  size_t budget = std::min(kBudget, grammar.spare_steps() - std::min(reserve, grammar.spare_steps()));
  grammar.set_spare_steps(grammar.spare_steps() - budget);
  Automaton automaton(regex, budget);
  grammar.set_spare_steps(grammar.spare_steps() + budget);
  return automaton;
}

Automaton::Automaton(const Regex& regex, size_t& budget) {
  SubsetBuilder builder(regex, budget);
  const std::vector<CharacterSet> classes = builder.character_classes();
  std::vector<SubsetBuilder::SetId> sets{builder.start()};
  std::map<SubsetBuilder::SetId, size_t> states{{builder.start(), 0}};
  std::map<std::vector<size_t>, size_t> unions;  // of classes, as indexes of sets_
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
    const SubsetBuilder::SetId set = sets[states_.size()];
    std::map<size_t, std::vector<size_t>> classes_to;
    for (size_t i = 0; i < classes.size(); ++i) {
      const SubsetBuilder::SetId next = builder.after(set, classes[i].ranges().front().first);
      if (next == SubsetBuilder::kFailed) continue;
      const auto [entry, is_new] = states.emplace(next, sets.size());
      if (is_new) sets.push_back(next);
      classes_to[entry->second].push_back(i);
    }
    if (sets.size() > StateTable::kMostStates) too_many_combinations();
    builder.spend(kWorkOfEdge * classes_to.size());
    State& state = states_.emplace_back(State{.accepts = builder.accepts(set)});
    for (const auto& [to, members] : classes_to) state.edges.push_back({union_of(members), to});
  }
}

bool Automaton::matches(std::string_view text) const {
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

RuleId Automaton::add_to(Grammar& grammar, const Regex::Spelling& spell, uint32_t longest) const {
  std::vector<RuleId> characters(sets_.size());
  std::ranges::transform(sets_, characters.begin(), spell);
  StateTable table;
  table.states.reserve(states_.size());
  for (const State& state : states_) {
    StateTable::State& copy = table.states.emplace_back();
    if (state.accepts) copy.distance = 0;
    for (const Edge& edge : state.edges) {
      const bool can_be_written = grammar[characters[edge.characters]].kind == Rule::Kind::character;
      if (can_be_written) copy.edges.push_back({characters[edge.characters], static_cast<uint32_t>(edge.to)});
    }
  }
  measure_distances(table);
  return grammar.automaton(std::move(table), longest);
}

}  // namespace samovar
