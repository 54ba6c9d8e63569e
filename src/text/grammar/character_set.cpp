#include "text/grammar/character_set.h"

#include <algorithm>

namespace samovar {

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  std::sort(ranges.begin(), ranges.end());
  for (const Range& range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, range.last);
    } else {
      ranges_.push_back(range);
    }
  }
}

CharacterSet CharacterSet::complement() const {
  CharacterSet gaps;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.first > next) gaps.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) gaps.ranges_.push_back({next, kLastCharacter});
  return gaps;
}

CharacterSet CharacterSet::without(const CharacterSet& other) const {
  std::vector<Range> outside = complement().ranges_;
  outside.insert(outside.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(outside)).complement();
}

bool CharacterSet::has_any(Range range) const {
  const auto own = std::ranges::lower_bound(ranges_, range.first, {}, &Range::last);
  return own != ranges_.end() && own->first <= range.last;
}

bool CharacterSet::has_all(Range range) const {
  const auto own = std::ranges::lower_bound(ranges_, range.last, {}, &Range::last);
  return own != ranges_.end() && own->first <= range.first;
}

}  // namespace samovar
