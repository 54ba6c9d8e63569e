// A regular expression compiled to a DFA over characters. A DFA takes more memory than the grammar rules that
// Regex::add_to() writes, but can express what they cannot: look-ahead, and through it the intersection of several
// patterns, or of a pattern and a length.
#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/regex.h"

namespace samovar {

class Dfa {
 public:
  // The most steps of work that building one DFA may take: a few hundredths of a second.
  static constexpr size_t kBudget = 500'000;

  // Builds the DFA and charges the work to the grammar's build budget, of which `reserve` steps are left untouched.
  // Throws if the budget runs out.
  static Dfa for_grammar(const Regex& regex, Grammar& grammar, size_t reserve = 0);

  bool matches(std::string_view text) const;

  // Adds a rule for the DFA's texts of at most `longest` characters. The recognizer counts the length, so the bound
  // adds no states. It may be up to DfaTable::kLongestText.
  RuleId add_to(Grammar& grammar, const Regex::CharacterEncoder& encode, uint32_t longest = kUnbounded) const;

 private:
  struct Edge {
    size_t characters;  // an index into sets_
    size_t to;
  };

  struct State {
    std::vector<Edge> edges;
    bool accepts = false;
  };

  Dfa(const Regex& regex, size_t& budget);

  std::vector<CharacterSet> sets_;
  std::vector<State> states_;  // state 0 is the start state
};

}  // namespace samovar
