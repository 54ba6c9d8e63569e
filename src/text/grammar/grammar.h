// A context-free grammar over bytes: the common form of all constraints in constrained decoding. GBNF, regular
// expressions, JSON schemas and tool calls are all compiled to it, and EarleyRecognizer matches text against it.
//
// Rules may be left-recursive or ambiguous. A repeat is not unrolled, so a count in the millions costs nothing.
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

constexpr uint32_t kLongestCountedText = (1U << 21) - 1;  // the largest finite length bound of a free_text rule

// An inclusive range of counts or lengths.
struct Bounds {
  uint32_t lowest = 0;
  uint32_t highest = kUnbounded;
};

struct Rule {
  // The kinds from `character` on are terminals.
  enum class Kind : uint8_t { choice, sequence, repeat, character, number, dfa, text, free_text };

  Kind kind = Kind::choice;
  bool is_nullable = false;        // matches the empty text; set by Grammar::finish()
  uint32_t start = 0;              // a character's start node in the byte graph, or the index of a number or a DFA
  Bounds bounds;                   // a repeat's count, or the length in characters of a dfa or free_text rule
  std::vector<RuleId> parts;       // the children of a choice, a sequence or a repeat
  std::vector<std::string> texts;  // a text rule's literal, or the markers that a free_text rule forbids
};

// A DFA over characters, as a grammar stores it. State 0 is the start state.
struct DfaTable {
  static constexpr uint32_t kMaxStates = 1U << 15;
  static constexpr uint32_t kLongestText = (1U << 17) - 1;  // the largest finite bound on the length

  struct Edge {
    RuleId character;
    uint32_t to;
  };

  struct State {
    std::vector<Edge> edges;         // no edge leads to a dead state
    uint32_t distance = kUnbounded;  // in characters, to the nearest accepting state
  };

  std::vector<State> states;
  uint32_t max_distance = 0;  // the largest distance that is not kUnbounded
};

// The JSON Schema keywords that are loosened, which means that the grammar does not enforce them in full. `*` stands
// for a whole schema.
using Loosened = std::set<std::string>;

class Grammar {
 public:
  RuleId text(std::string_view text);
  RuleId character(const CharacterSet& set, Encoding encoding = Encoding::utf8);
  RuleId number(NumberAutomaton automaton);
  RuleId dfa(DfaTable table, uint32_t longest);  // the DFA's texts of at most `longest` characters
  RuleId choice(std::vector<RuleId> parts);
  RuleId sequence(std::vector<RuleId> parts);
  RuleId repeat(RuleId part, Bounds count = {});
  RuleId optional(RuleId part) { return repeat(part, {0, 1}); }

  // Matches any bytes that contain none of the markers. There may be up to 8 markers, of 1 to 64 bytes each. `length`
  // counts characters.
  RuleId free_text(std::vector<std::string> markers, Bounds length = {});

  // A forward declaration, for recursion. The rule matches nothing until it is defined.
  RuleId declare() { return choice({}); }
  void define(RuleId declared, RuleId definition) { rules_[index_of(declared)].parts = {definition}; }

  // Removes the unproductive branches, which can never be completed, so that every allowed prefix can be extended to a
  // full match. Also marks the nullable rules. Throws if no text matches `root`.
  void finish(RuleId root);

  // Some schema keywords take many rules or much work to compile, and can be loosened instead. They share one budget of
  // steps, so that however many a request has, they neither take long nor fill the grammar. One part of a rule counts
  // as two steps.
  size_t build_budget() const { return build_budget_; }
  void set_build_budget(size_t steps) { build_budget_ = steps; }
  bool try_charge_parts(size_t parts);  // charges nothing, and returns false, if the budget is too small

  // Whether the grammar is still small enough to afford `parts` more parts that are not strictly needed.
  bool has_room_for(size_t parts) const;

  void note_loosened(const Loosened& keywords) { loosened_.insert(keywords.begin(), keywords.end()); }
  const Loosened& loosened() const { return loosened_; }

  size_t bytes() const { return bytes_; }  // memory held; valid after finish()

  // The last rule added. After finish() that is the start rule: a sequence of the root alone.
  RuleId top() const { return id_at<RuleId>(rules_.size() - 1); }
  const Rule& operator[](RuleId id) const { return rules_[index_of(id)]; }
  const ByteGraph& byte_graph() const { return byte_graph_; }
  const NumberAutomaton& number_of(const Rule& rule) const { return *numbers_[rule.start]; }
  const DfaTable& dfa_of(const Rule& rule) const { return dfas_[rule.start]; }

 private:
  RuleId add(Rule rule);
  void grow(size_t parts);
  size_t count_bytes() const;
  std::vector<bool> rules_that_match(bool (*terminal_matches)(const Rule&)) const;

  std::vector<Rule> rules_;
  ByteGraph byte_graph_;
  std::vector<std::shared_ptr<const NumberAutomaton>> numbers_;
  std::vector<DfaTable> dfas_;
  std::map<Encoding, std::map<CharacterSet, RuleId>> characters_;
  Loosened loosened_;
  size_t build_budget_ = 1'000'000;
  size_t size_ = 0;  // counts rules and their parts, for the size limit
  size_t bytes_ = 0;
};

}  // namespace samovar
