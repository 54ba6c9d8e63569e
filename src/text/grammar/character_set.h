// A set of Unicode code points, stored as ranges.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

namespace samovar {

constexpr char32_t kLastCharacter = 0x10FFFF;

class CharacterSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;
    auto operator<=>(const Range&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  CharacterSet() = default;
  CharacterSet(std::initializer_list<Range> ranges) : CharacterSet(std::vector(ranges)) {}
  explicit CharacterSet(std::vector<Range> ranges);  // in any order

  static CharacterSet all() { return {{0, kLastCharacter}}; }
  static CharacterSet only(char32_t character) { return {{character, character}}; }

  CharacterSet complement() const;
  CharacterSet without(const CharacterSet& other) const;
  bool has(char32_t character) const { return has_any({character, character}); }
  bool has_any(Range range) const;
  bool has_all(Range range) const;

  std::span<const Range> ranges() const { return ranges_; }
  bool operator<(const CharacterSet& other) const { return ranges_ < other.ranges_; }

 private:
  std::vector<Range> ranges_;  // sorted; no two overlap or are adjacent
};

}  // namespace samovar
