#include "text/grammar/grammar.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr size_t kLargestGrammar = 1'000'000;

bool is_terminal(const Rule& rule) { return rule.kind >= Rule::Kind::byte; }

// How many of its parts must match for the rule to match.
size_t parts_needed(const Rule& rule) {
  if (rule.kind == Rule::Kind::sequence) return rule.parts.size();
  return rule.kind == Rule::Kind::repeat && rule.bounds.lowest == 0 ? 0 : 1;
}

}  // namespace

RuleId Grammar::add(Rule rule) {
  size_ += 1 + rule.parts.size() + (rule.texts.empty() ? 0 : rule.texts.front().size() / sizeof(Rule));
  if (size_ > kLargestGrammar) fail("The grammar has more than {} parts. Simplify it.", kLargestGrammar);
  bytes_ += 2 * sizeof(Rule) + rule.parts.size() * sizeof(RuleId);
  for (const std::string& text : rule.texts) bytes_ += sizeof(text) + text.size();
  rules_.push_back(std::move(rule));
  return top();
}

bool Grammar::take_spare_parts(size_t parts) {
  if (2 * parts > spare_steps_) return false;
  spare_steps_ -= 2 * parts;
  return true;
}

RuleId Grammar::text(std::string_view text) { return add({.kind = Rule::Kind::text, .texts = {std::string(text)}}); }

RuleId Grammar::byte(uint8_t lowest, uint8_t highest) {
  return lowest > highest ? choice({}) : add({.kind = Rule::Kind::byte, .bounds = {lowest, highest}});
}

RuleId Grammar::choice(std::vector<RuleId> parts) {
  return parts.size() == 1 ? parts.front() : add({.kind = Rule::Kind::choice, .parts = std::move(parts)});
}

RuleId Grammar::sequence(std::vector<RuleId> parts) {
  return parts.size() == 1 ? parts.front() : add({.kind = Rule::Kind::sequence, .parts = std::move(parts)});
}

RuleId Grammar::repeat(RuleId part, Bounds count) {
  return count.lowest > count.highest ? choice({})
                                      : add({.kind = Rule::Kind::repeat, .bounds = count, .parts = {part}});
}

RuleId Grammar::without(std::vector<std::string> markers, Bounds length) {
  if (length.lowest > std::min(length.highest, kLongestCountedText)) return choice({});
  if (length.highest != kUnbounded) length.highest = std::min(length.highest, kLongestCountedText);
  return add({.kind = Rule::Kind::without, .bounds = length, .texts = std::move(markers)});
}

// Splits the range until each byte of its encodings runs through a range of its own.
void Grammar::add_encodings(CharacterSet::Range range, std::vector<RuleId>& encodings) {
  const auto split_after = [&](char32_t last) {
    add_encodings({range.first, last}, encodings);
    add_encodings({last + 1, range.last}, encodings);
  };
  for (const char32_t longest : {U'\x7F', U'\x7FF', U'\xFFFF'}) {
    if (range.first <= longest && longest < range.last) return split_after(longest);
  }
  std::string first;
  std::string last;
  append_utf8(first, range.first);
  append_utf8(last, range.last);
  for (size_t tail = 1; tail < first.size(); ++tail) {
    const char32_t low_bits = (1U << 6 * tail) - 1;
    if ((range.first | low_bits) == (range.last | low_bits)) break;
    if ((range.first & low_bits) != 0) return split_after(range.first | low_bits);
    if ((range.last & low_bits) != low_bits) return split_after((range.last & ~low_bits) - 1);
  }
  std::vector<RuleId> bytes;
  for (size_t i = 0; i < first.size(); ++i) bytes.push_back(byte(first[i], last[i]));
  encodings.push_back(sequence(std::move(bytes)));
}

RuleId Grammar::character(const CharacterSet& set) {
  if (const auto known = characters_.find(set); known != characters_.end()) return known->second;
  const CharacterSet encodable = set.without({{0xD800, 0xDFFF}});
  std::vector<RuleId> encodings;
  for (const CharacterSet::Range range : encodable.ranges()) add_encodings(range, encodings);
  return characters_[set] = choice(std::move(encodings));
}

// The rules that can be built up from the terminals that pass a test.
std::vector<bool> Grammar::rules_that_match(bool (*terminal_matches)(const Rule&)) const {
  std::vector<size_t> missing(rules_.size());
  std::vector<std::vector<size_t>> users(rules_.size());
  std::vector<size_t> found;
  for (size_t i = 0; i < rules_.size(); ++i) {
    const Rule& rule = rules_[i];
    missing[i] = is_terminal(rule) && terminal_matches(rule) ? 0 : parts_needed(rule);
    if (missing[i] == 0) found.push_back(i);
    for (const RuleId part : rule.parts) users[index_of(part)].push_back(i);
  }
  std::vector<bool> matches(rules_.size());
  for (size_t next = 0; next < found.size(); ++next) {
    matches[found[next]] = true;
    for (const size_t user : users[found[next]]) {
      if (missing[user] > 0 && --missing[user] == 0) found.push_back(user);
    }
  }
  return matches;
}

void Grammar::finish(RuleId root) {
  add({.kind = Rule::Kind::sequence, .parts = {root}});
  const std::vector<bool> can_end = rules_that_match([](const Rule&) { return true; });
  if (!can_end[index_of(root)]) fail("No text at all can satisfy the grammar or schema.");
  const std::vector<bool> may_be_empty = rules_that_match([](const Rule& rule) {
    if (rule.kind == Rule::Kind::without) return rule.bounds.lowest == 0;
    return rule.kind == Rule::Kind::text && rule.texts.front().empty();
  });
  for (size_t i = 0; i < rules_.size(); ++i) {
    Rule& rule = rules_[i];
    rule.may_be_empty = may_be_empty[i];
    if (rule.kind == Rule::Kind::choice) std::erase_if(rule.parts, [&](RuleId id) { return !can_end[index_of(id)]; });
    if (rule.kind != Rule::Kind::repeat) continue;
    if (rule.may_be_empty) rule.bounds.lowest = 0;
    if (!can_end[index_of(rule.parts.front())]) rule.bounds.highest = 0;
  }
}

}  // namespace samovar
