// A pattern as a deterministic automaton. That takes more room than the pattern's own rules, but can express what they
// cannot: look-ahead, and with it a text that must meet several patterns, or a pattern and a length.
#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/regex.h"

namespace samovar {

class Automaton {
 public:
  // The steps that one automaton may take to build: a few hundredths of a second.
  static constexpr size_t kBudget = 500'000;

  // Draws on the grammar's spare steps, apart from the `reserve`. Throws if they run out.
  static Automaton for_grammar(const Regex& regex, Grammar& grammar, size_t reserve = 0);

  bool matches(std::string_view text) const;

  // A bound on the length takes no states. It may be up to StateTable::kLongestText.
  RuleId add_to(Grammar& grammar, const Regex::Spelling& spell, uint32_t longest = kUnbounded) const;

 private:
  struct Edge {
    size_t characters;  // an index of sets_
    size_t to;
  };

  struct State {
    std::vector<Edge> edges;
    bool accepts = false;
  };

  Automaton(const Regex& regex, size_t& budget);

  std::vector<CharacterSet> sets_;
  std::vector<State> states_;  // the first is the start
};

}  // namespace samovar
