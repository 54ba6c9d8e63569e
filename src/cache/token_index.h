// A map from short texts to values, for longest-common-prefix queries. Keys are in lexicographic order, so
// the best matches for a query are its neighbours, and no query scans the other keys.
#pragma once

#include <map>
#include <vector>

#include "cache/cache_text.h"

namespace samovar {

template <class Value>
class TokenIndex {
  struct Order {
    bool operator()(TextView left, TextView right) const { return precedes(left, right); }
  };
  using Entries = std::multimap<TextView, Value, Order>;

 public:
  using Iterator = typename Entries::const_iterator;

  bool empty() const { return entries_.empty(); }
  Iterator begin() const { return entries_.begin(); }
  Iterator end() const { return entries_.end(); }

  // The key is not copied, and must stay where it is until the entry is erased.
  Iterator insert(TextView key, Value value) { return entries_.emplace(key, value); }
  void erase(Iterator position) { entries_.erase(position); }

  struct Match {
    Value value{};
    size_t length = 0;
  };

  // The entry with the longest common prefix with `text`, ignoring the value `except`. Its length is 0 if there is
  // none.
  Match closest_to(TextView text, Value except = {}) const {
    Match best;
    const auto try_first_of = [&](auto first, auto last) {
      if (first != last && first->second == except) ++first;
      if (first == last) return;
      if (const size_t length = common_length(first->first, text); length > best.length) best = {first->second, length};
    };
    const Iterator next = entries_.lower_bound(text);
    try_first_of(std::make_reverse_iterator(next), entries_.rend());
    try_first_of(next, end());
    return best;
  }

  // One entry for each key that is a prefix of `text`, longest first. The length is the key's.
  std::vector<Match> prefixes_of(TextView text) const {
    std::vector<Match> prefixes;
    while (!text.empty()) {
      const Iterator next = entries_.upper_bound(text);
      if (next == begin()) break;
      const auto& [key, value] = *std::prev(next);
      const size_t common = common_length(key, text);
      if (common == 0) break;
      const bool is_prefix = common == key.size();
      if (is_prefix) prefixes.push_back({value, common});
      text = text.first(is_prefix ? common - 1 : common);
    }
    return prefixes;
  }

  // The values of the keys that begin with `text`.
  std::vector<Value> extensions_of(TextView text) const {
    std::vector<Value> values;
    for (Iterator next = entries_.lower_bound(text); next != end(); ++next) {
      if (common_length(next->first, text) < text.size()) break;
      values.push_back(next->second);
    }
    return values;
  }

 private:
  Entries entries_;
};

}  // namespace samovar
