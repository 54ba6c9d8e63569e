#include "text/grammar/grammar.h"

#include <algorithm>

#include "base/error.h"
#include "text/grammar/number_automaton.h"

namespace samovar {
namespace {

constexpr size_t kLargestGrammar = 1'000'000;
constexpr size_t kPartsOfRange = 4;        // charged for each range of a character set, for the time it takes
constexpr size_t kBytesOfAllocation = 24;  // the allocator's overhead, at most

bool is_terminal(const Rule& rule) { return rule.kind >= Rule::Kind::character; }

// How many of its parts must match for the rule to match.
size_t parts_needed(const Rule& rule) {
  if (rule.kind == Rule::Kind::sequence) return rule.parts.size();
  return rule.kind == Rule::Kind::repeat && rule.bounds.lowest == 0 ? 0 : 1;
}

}  // namespace

void Grammar::grow(size_t parts) {
  size_ += parts;
  if (size_ > kLargestGrammar) fail("The grammar has more than {} parts. Simplify it.", kLargestGrammar);
}

RuleId Grammar::add(Rule rule) {
  grow(1 + rule.parts.size() + (rule.texts.empty() ? 0 : rule.texts.front().size() / sizeof(Rule)));
  rules_.push_back(std::move(rule));
  return top();
}

bool Grammar::has_room_for(size_t parts) const { return size_ + parts <= kLargestGrammar / 4; }

bool Grammar::try_charge_parts(size_t parts) {
  if (2 * parts > build_budget_) return false;
  build_budget_ -= 2 * parts;
  return true;
}

RuleId Grammar::text(std::string_view text) { return add({.kind = Rule::Kind::text, .texts = {std::string(text)}}); }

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

RuleId Grammar::free_text(std::vector<std::string> markers, Bounds length) {
  if (length.lowest > std::min(length.highest, kLongestCountedText)) return choice({});
  if (length.highest != kUnbounded) length.highest = std::min(length.highest, kLongestCountedText);
  return add({.kind = Rule::Kind::free_text, .bounds = length, .texts = std::move(markers)});
}

RuleId Grammar::character(const CharacterSet& set, Encoding encoding) {
  std::map<CharacterSet, RuleId>& rules = characters_[encoding];
  if (const auto known = rules.find(set); known != rules.end()) return known->second;
  const size_t bytes_before = byte_graph_.bytes();
  const ByteGraph::Node start = byte_graph_.add(set, encoding);
  grow(kPartsOfRange * set.ranges().size() + (byte_graph_.bytes() - bytes_before) / sizeof(Rule));
  return rules[set] = start == ByteGraph::kDead ? choice({}) : add({.kind = Rule::Kind::character, .start = start});
}

RuleId Grammar::number(NumberAutomaton automaton) {
  if (automaton.is_empty()) return choice({});
  grow(automaton.bytes() / sizeof(Rule));
  numbers_.push_back(std::make_shared<const NumberAutomaton>(std::move(automaton)));
  return add({.kind = Rule::Kind::number, .start = static_cast<uint32_t>(numbers_.size() - 1)});
}

RuleId Grammar::dfa(DfaTable table, uint32_t longest) {
  const uint32_t shortest = table.states.front().distance;
  if (shortest == kUnbounded || shortest > longest) return choice({});
  for (const DfaTable::State& state : table.states) grow(1 + state.edges.size());
  dfas_.push_back(std::move(table));
  return add(
      {.kind = Rule::Kind::dfa, .start = static_cast<uint32_t>(dfas_.size() - 1), .bounds = {shortest, longest}});
}

size_t Grammar::count_bytes() const {
  const auto bytes_of = [](const auto& list) {
    return list.capacity() == 0 ? 0 : list.capacity() * sizeof(list[0]) + kBytesOfAllocation;
  };
  size_t total = sizeof(*this) + bytes_of(rules_) + bytes_of(numbers_) + bytes_of(dfas_) + byte_graph_.bytes();
  for (const Rule& rule : rules_) {
    total += bytes_of(rule.parts) + bytes_of(rule.texts);
    for (const std::string& text : rule.texts) total += bytes_of(text);
  }
  for (const auto& number : numbers_) total += number->bytes() + 3 * kBytesOfAllocation;
  for (const DfaTable& table : dfas_) {
    total += bytes_of(table.states);
    for (const DfaTable::State& state : table.states) total += bytes_of(state.edges);
  }
  return total;
}

// Marks the rules that can derive a text from only the terminals that pass `terminal_matches`. This worklist algorithm
// finds both the productive rules and the nullable ones.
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
  const std::vector<bool> is_productive = rules_that_match([](const Rule&) { return true; });
  if (!is_productive[index_of(root)]) fail("No text at all can satisfy the grammar or schema.");
  const std::vector<bool> is_nullable = rules_that_match([](const Rule& rule) {
    if (rule.kind == Rule::Kind::free_text || rule.kind == Rule::Kind::dfa) return rule.bounds.lowest == 0;
    return rule.kind == Rule::Kind::text && rule.texts.front().empty();
  });
  for (size_t i = 0; i < rules_.size(); ++i) {
    Rule& rule = rules_[i];
    rule.is_nullable = is_nullable[i];
    if (rule.kind == Rule::Kind::choice)
      std::erase_if(rule.parts, [&](RuleId id) { return !is_productive[index_of(id)]; });
    if (rule.kind != Rule::Kind::repeat) continue;
    if (rule.is_nullable) rule.bounds.lowest = 0;
    if (!is_productive[index_of(rule.parts.front())]) rule.bounds.highest = 0;
  }
  characters_.clear();
  rules_.shrink_to_fit();
  bytes_ = count_bytes();
}

}  // namespace samovar
