#include "text/grammar/regex.h"

#include <algorithm>
#include <bitset>

#include "base/error.h"
#include "base/utf8.h"
#include "text/grammar/dfa.h"
#include "text/grammar/regex_parser.h"

namespace samovar {
namespace {

constexpr uint32_t kMaxCopies = 1000;  // the most copies that a repeat is unrolled into

// Estimates how many grammar parts the regex takes with its repeats unrolled.
size_t size_of(const Regex& regex) {
  size_t size = 4;
  for (const Regex& part : regex.parts) size += size_of(part);
  if (regex.count.highest <= kMaxCopies) size *= std::max(regex.count.highest, 1U);
  return std::min<size_t>(size, kUnbounded);
}

Regex any_text(Bounds length = {}) {
  return Regex::wrap(Regex::Kind::repeat, Regex::one_of(CharacterSet::all()), length);
}

// Removes the anchors at one end of the pattern. In a schema, an alternative without that anchor may match anywhere, so
// it gets a repeat of any character on that side.
void strip_anchors(Regex& regex, Regex::Kind anchor, Regex::Mode mode) {
  const bool at_start = anchor == Regex::Kind::start;
  if (regex.kind == anchor) {
    regex = {};
  } else if (regex.kind == Regex::Kind::choice) {
    for (Regex& part : regex.parts) strip_anchors(part, anchor, mode);
  } else if (regex.kind == Regex::Kind::sequence && !regex.parts.empty()) {
    strip_anchors(at_start ? regex.parts.front() : regex.parts.back(), anchor, mode);
  } else if (mode == Regex::Mode::in_schema) {
    regex = Regex::wrap(Regex::Kind::sequence, std::move(regex));
    regex.parts.insert(at_start ? regex.parts.begin() : regex.parts.end(), any_text());
  }
}

// How the matches of a pattern without assertions can begin and continue: its FIRST and FOLLOW-LAST sets, which show
// whether a count is ambiguous. All non-ASCII characters count as one, which is close enough.
struct FirstSets {
  using Characters = std::bitset<129>;

  Characters first;        // can begin a match
  Characters follow_last;  // can extend a text that is already a match
  bool is_nullable = true;
  bool has_count = false;
  bool has_ambiguous_count = false;

  void append(const FirstSets& next) {
    const bool boundary_is_ambiguous = (follow_last & next.first).any();
    has_ambiguous_count |= next.has_ambiguous_count || (boundary_is_ambiguous && next.has_count);
    has_count |= next.has_count;
    if (is_nullable) first |= next.first;
    follow_last = next.is_nullable || boundary_is_ambiguous ? follow_last | next.follow_last : next.follow_last;
    is_nullable &= next.is_nullable;
  }

  void add_alternative(const FirstSets& other) {
    first |= other.first;
    follow_last |= other.follow_last;
    is_nullable |= other.is_nullable;
    if (is_nullable) follow_last |= first;
    has_count |= other.has_count;
    has_ambiguous_count |= other.has_ambiguous_count;
  }

  void repeat(Bounds count) {
    has_count |= count.lowest > 1 || (count.highest > 1 && count.highest != kUnbounded);
    has_ambiguous_count |= count.highest > 1 && has_count && (follow_last & first).any();
    if (count.lowest != count.highest) follow_last |= first;
    is_nullable |= count.lowest == 0;
  }
};

FirstSets first_sets_of(const Regex& regex) {
  FirstSets sets{.is_nullable = regex.kind != Regex::Kind::character && regex.kind != Regex::Kind::choice};
  for (const auto [first, last] : regex.characters.ranges()) {
    for (char32_t code = std::min(first, U'\x80'); code <= std::min(last, U'\x80'); ++code) sets.first.set(code);
  }
  for (const Regex& part : regex.parts) {
    if (regex.kind == Regex::Kind::choice) {
      sets.add_alternative(first_sets_of(part));
    } else {
      sets.append(first_sets_of(part));
    }
  }
  if (regex.kind == Regex::Kind::repeat) sets.repeat(regex.count);
  return sets;
}

// The repeat of a single character that accounts for all variation in the pattern's length, or null if there is none.
// Changing its count changes the length.
Regex* variable_repeat(Regex& regex) {
  if (regex.kind == Regex::Kind::repeat) {
    const Bounds one = regex.parts.front().length();
    return one.lowest == 1 && one.highest == 1 ? &regex : nullptr;
  }
  const auto varies = [](const Regex& part) { return part.length().lowest != part.length().highest; };
  if (regex.kind != Regex::Kind::sequence || std::ranges::count_if(regex.parts, varies) != 1) return nullptr;
  return variable_repeat(*std::ranges::find_if(regex.parts, varies));
}

}  // namespace

Regex Regex::parse(std::string_view pattern, Mode mode) {
  Regex regex = parse_regex_ast(pattern, mode);
  Regex stripped = regex;
  strip_anchors(stripped, Kind::start, mode);
  strip_anchors(stripped, Kind::end, mode);
  if (stripped.has_no_assertions()) return stripped;
  if (mode == Mode::in_schema) return {.parts = {any_text(), std::move(regex), any_text()}};
  return regex;
}

Regex Regex::one_of(CharacterSet characters) { return {.kind = Kind::character, .characters = std::move(characters)}; }

Regex Regex::wrap(Kind kind, Regex part, Bounds count) {
  Regex whole{.kind = kind, .count = count};
  whole.parts.push_back(std::move(part));
  return whole;
}

Regex Regex::literal(std::string_view text) {
  Regex regex;
  for (; !text.empty(); text.remove_prefix(first_character(text).size)) {
    regex.parts.push_back(one_of(CharacterSet::only(first_character(text).code)));
  }
  return regex;
}

Regex Regex::containing(std::string_view text) { return {.parts = {any_text(), literal(text), any_text()}}; }

Regex Regex::intersection(std::vector<Regex> wanted, std::vector<Regex> unwanted, Bounds length) {
  Regex all;
  const auto look = [&](Kind lookahead, Regex& regex) {
    Regex whole = wrap(Kind::sequence, std::move(regex));
    whole.parts.push_back({.kind = Kind::end});
    all.parts.push_back(wrap(lookahead, std::move(whole)));
  };
  for (Regex& regex : wanted) look(Kind::lookahead, regex);
  for (Regex& regex : unwanted) look(Kind::negative_lookahead, regex);
  all.parts.push_back(any_text(length));
  return all;
}

bool Regex::mentions(char32_t character) const {
  return characters.has(character) ||
         std::ranges::any_of(parts, [&](const Regex& part) { return part.mentions(character); });
}

bool Regex::has_no_assertions() const {
  return kind < Kind::start && std::ranges::all_of(parts, &Regex::has_no_assertions);
}

Bounds Regex::length() const {
  const auto capped = [](uint64_t size) { return static_cast<uint32_t>(std::min<uint64_t>(size, kUnbounded)); };
  if (kind == Kind::character) return {1, 1};
  Bounds all{kind == Kind::choice ? kUnbounded : 0, 0};
  for (const Regex& part : parts) {
    const Bounds one = part.length();
    if (kind == Kind::choice) {
      all = {std::min(all.lowest, one.lowest), std::max(all.highest, one.highest)};
    } else if (kind == Kind::sequence) {
      all = {capped(uint64_t{all.lowest} + one.lowest), capped(uint64_t{all.highest} + one.highest)};
    } else {
      all = {capped(uint64_t{count.lowest} * one.lowest), capped(uint64_t{count.highest} * one.highest)};
    }
  }
  return all;
}

bool Regex::has_ambiguous_count() const { return first_sets_of(*this).has_ambiguous_count; }

bool Regex::limit_length(Bounds limits) {
  const Bounds own = length();
  if (own.lowest >= limits.lowest && own.highest <= limits.highest) return true;
  Regex* variable = variable_repeat(*this);
  if (variable == nullptr || own.lowest > limits.highest) return false;
  const uint32_t fixed = own.lowest - variable->count.lowest;
  variable->count.lowest = std::max(own.lowest, limits.lowest) - fixed;
  if (limits.highest < own.highest) variable->count.highest = limits.highest - fixed;
  return true;
}

std::optional<uint32_t> Regex::remove_max_length() {
  const uint32_t longest = length().highest;
  Regex* variable = variable_repeat(*this);
  if (variable == nullptr) return {};
  variable->count.highest = kUnbounded;
  return longest;
}

RuleId Regex::add_to(Grammar& grammar, const CharacterEncoder& encode) const { return add_after({}, grammar, encode); }

// Each rule matches the whole text so far, and loops are left-recursive. All Earley items then have the same origin, so
// the recognizer need not tell apart the many ways in which a pattern such as .*a.* can split a text.
RuleId Regex::add_after(std::optional<RuleId> before, Grammar& grammar, const CharacterEncoder& encode) const {
  const auto then = [&](RuleId rule) { return before ? grammar.sequence({*before, rule}) : rule; };
  if (kind == Kind::character) return then(encode(characters));
  if (kind == Kind::sequence) {
    for (const Regex& part : parts) before = part.add_after(before, grammar, encode);
    return before ? *before : grammar.sequence({});
  }
  if (kind == Kind::choice) {
    std::vector<RuleId> options;
    options.reserve(parts.size());
    for (const Regex& part : parts) options.push_back(part.add_after(before, grammar, encode));
    return grammar.choice(std::move(options));
  }
  if (count.highest <= kMaxCopies && has_ambiguous_count() && grammar.has_room_for(size_of(*this))) {
    // With the repeat unrolled, the recognizer tracks each count once, wherever the repetitions began.
    std::vector<RuleId> counted{before ? *before : grammar.sequence({})};
    while (counted.size() <= count.highest) counted.push_back(parts[0].add_after(counted.back(), grammar, encode));
    return grammar.choice({counted.begin() + std::min<size_t>(count.lowest, counted.size()), counted.end()});
  }
  if (count.highest != kUnbounded || count.lowest > 1)
    return then(grammar.repeat(parts[0].add_to(grammar, encode), count));
  const RuleId so_far = grammar.declare();
  const RuleId with_one_more = parts[0].add_after(so_far, grammar, encode);
  grammar.define(so_far, grammar.choice({before ? *before : grammar.sequence({}), with_one_more}));
  return count.lowest == 0 ? so_far : with_one_more;
}

RuleId add_regex(Grammar& grammar, const Regex& regex, const Regex::CharacterEncoder& encode) {
  if (!regex.has_no_assertions()) return Dfa::for_grammar(regex, grammar).add_to(grammar, encode);
  if (regex.has_ambiguous_count() && grammar.build_budget() > Dfa::kBudget) {
    try {
      // This DFA is only an optimization, so it leaves enough budget for a pattern that cannot do without one.
      return Dfa::for_grammar(regex, grammar, Dfa::kBudget).add_to(grammar, encode);
    } catch (const Error&) {
      return regex.add_to(grammar, encode);
    }
  }
  return regex.add_to(grammar, encode);
}

RuleId add_regex(Grammar& grammar, std::string_view pattern) {
  const auto encode = [&](const CharacterSet& set) { return grammar.character(set); };
  return add_regex(grammar, Regex::parse(pattern, Regex::Mode::whole_text), encode);
}

}  // namespace samovar
