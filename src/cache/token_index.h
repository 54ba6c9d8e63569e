// Values by short sequences of tokens, in lexicographic order. The sequences that agree longest with a text are its
// neighbours in that order, so no query looks at the others.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "cache/cache_shape.h"

namespace samovar {

template <class Value>
class TokenIndex {
  using Tokens = std::span<const TokenId>;

  struct Order {
    bool operator()(Tokens left, Tokens right) const { return std::ranges::lexicographical_compare(left, right); }
  };
  using Entries = std::multimap<Tokens, Value, Order>;

 public:
  using Place = typename Entries::const_iterator;

  bool empty() const { return entries_.empty(); }
  Place begin() const { return entries_.begin(); }
  Place end() const { return entries_.end(); }

  // The tokens are not copied, and must stay where they are until the entry is erased.
  Place insert(Tokens key, Value value) { return entries_.emplace(key, value); }
  void erase(Place place) { entries_.erase(place); }

  struct Match {
    Value value{};
    size_t length = 0;
  };

  // The entry that has the most first tokens in common with `tokens`.
  Match closest_to(Tokens tokens, Value except = {}) const {
    Match best;
    const auto try_first_of = [&](auto first, auto last) {
      if (first != last && first->second == except) ++first;
      if (first == last) return;
      if (const size_t length = common_length(first->first, tokens); length > best.length)
        best = {first->second, length};
    };
    const Place next = entries_.lower_bound(tokens);
    try_first_of(std::make_reverse_iterator(next), entries_.rend());
    try_first_of(next, end());
    return best;
  }

  // One entry for each key that `tokens` begin with, longest first. The length is the key's.
  std::vector<Match> prefixes_of(Tokens tokens) const {
    std::vector<Match> prefixes;
    while (!tokens.empty()) {
      const Place next = entries_.upper_bound(tokens);
      if (next == begin()) break;
      const auto& [key, value] = *std::prev(next);
      const size_t common = common_length(key, tokens);
      if (common == 0) break;
      const bool is_prefix = common == key.size();
      if (is_prefix) prefixes.push_back({value, common});
      tokens = tokens.first(is_prefix ? common - 1 : common);
    }
    return prefixes;
  }

  // The values of the keys that begin with `tokens`.
  std::vector<Value> extensions_of(Tokens tokens) const {
    std::vector<Value> values;
    for (Place next = entries_.lower_bound(tokens); next != end(); ++next) {
      if (common_length(next->first, tokens) < tokens.size()) break;
      values.push_back(next->second);
    }
    return values;
  }

 private:
  Entries entries_;
};

}  // namespace samovar
