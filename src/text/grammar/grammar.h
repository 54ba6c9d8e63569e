// A context-free grammar over bytes. GBNF, regular expressions, JSON schemas and tool calls are all written into one.
// Any shape will do: left recursion, ambiguity, and counts in the millions, which cost nothing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/grammar/byte_graph.h"

namespace samovar {

class NumberAutomaton;

enum class RuleId : uint32_t {};

constexpr uint32_t kUnbounded = UINT32_MAX;

constexpr uint32_t kLongestCountedText = (1U << 21) - 1;  // of a `without` that has an upper bound

struct Bounds {
  uint32_t lowest = 0;
  uint32_t highest = kUnbounded;
};

struct Rule {
  enum class Kind : uint8_t { choice, sequence, repeat, character, number, automaton, text, without };

  Kind kind = Kind::choice;
  bool may_be_empty = false;
  uint32_t start = 0;              // a character's node in the byte graph, or the index of a number or an automaton
  Bounds bounds;                   // of a repeat's count, or of the length of an automaton's text or of `without`
  std::vector<RuleId> parts;       // of a choice, a sequence or a repeat
  std::vector<std::string> texts;  // the text, or those that may not appear
};

// A deterministic automaton over characters, which starts in its first state.
struct StateTable {
  static constexpr uint32_t kMostStates = 1U << 15;
  static constexpr uint32_t kLongestText = (1U << 17) - 1;  // if its length has a bound

  struct Edge {
    RuleId character;
    uint32_t to;
  };

  struct State {
    std::vector<Edge> edges;         // none leads to a dead end
    uint32_t distance = kUnbounded;  // to the nearest state that accepts
  };

  std::vector<State> states;
  uint32_t farthest = 0;  // of the distances that are not kUnbounded
};

// The keywords of JSON Schema that a grammar does not enforce in full. `*` stands for a whole schema.
using Loosened = std::set<std::string>;

class Grammar {
 public:
  RuleId text(std::string_view text);
  RuleId character(const CharacterSet& set, Encoding encoding = Encoding::utf8);
  RuleId number(NumberAutomaton automaton);
  RuleId automaton(StateTable table, uint32_t longest);  // for its texts of up to that many characters
  RuleId choice(std::vector<RuleId> parts);
  RuleId sequence(std::vector<RuleId> parts);
  RuleId repeat(RuleId part, Bounds count = {});
  RuleId optional(RuleId part) { return repeat(part, {0, 1}); }

  // Any bytes in which none of the markers appears: at most 8 markers, of 1 to 64 bytes. `length` counts characters.
  RuleId without(std::vector<std::string> markers, Bounds length = {});

  // For recursion: a rule that matches nothing until it is defined.
  RuleId declare() { return choice({}); }
  void define(RuleId declared, RuleId meaning) { rules_[index_of(declared)].parts = {meaning}; }

  // Removes the branches that can never be completed, so that every text that is allowed so far can also be ended.
  // Throws if none is left.
  void finish(RuleId root);

  // Some keywords of a schema take many rules or steps, and can be loosened instead. They draw on one budget, so that
  // however many a request has, they neither take long nor fill the grammar. A part of a rule counts as two steps.
  size_t spare_steps() const { return spare_steps_; }
  void set_spare_steps(size_t steps) { spare_steps_ = steps; }
  bool take_spare_parts(size_t parts);  // takes nothing if there are too few

  // Whether the grammar is still so small that it can afford that many parts which it could do without.
  bool has_room_for(size_t parts) const;

  void note_loosened(const Loosened& keywords) { loosened_.insert(keywords.begin(), keywords.end()); }
  const Loosened& loosened() const { return loosened_; }

  size_t bytes() const { return bytes_; }  // of memory that it holds, once finished

  RuleId top() const { return id_at<RuleId>(rules_.size() - 1); }  // once finished: a sequence of the root alone
  const Rule& operator[](RuleId id) const { return rules_[index_of(id)]; }
  const ByteGraph& byte_graph() const { return byte_graph_; }
  const NumberAutomaton& number_of(const Rule& rule) const { return *numbers_[rule.start]; }
  const StateTable& table_of(const Rule& rule) const { return tables_[rule.start]; }

 private:
  RuleId add(Rule rule);
  void grow(size_t parts);
  size_t count_bytes() const;
  std::vector<bool> rules_that_match(bool (*terminal_matches)(const Rule&)) const;

  std::vector<Rule> rules_;
  ByteGraph byte_graph_;
  std::vector<std::shared_ptr<const NumberAutomaton>> numbers_;
  std::vector<StateTable> tables_;
  std::map<Encoding, std::map<CharacterSet, RuleId>> characters_;
  Loosened loosened_;
  size_t spare_steps_ = 1'000'000;
  size_t size_ = 0;  // rules and their parts
  size_t bytes_ = 0;
};

}  // namespace samovar
