#include "text/grammar/regex.h"

#include <algorithm>
#include <bitset>

#include "base/error.h"
#include "base/utf8.h"
#include "text/grammar/automaton.h"
#include "text/grammar/regex_reader.h"

namespace samovar {
namespace {

constexpr uint32_t kMostCopies = 1000;  // of a repeat's part

// About how many parts of a grammar it takes.
size_t size_of(const Regex& regex) {
  size_t size = 4;
  for (const Regex& part : regex.parts) size += size_of(part);
  if (regex.count.highest <= kMostCopies) size *= std::max(regex.count.highest, 1U);
  return std::min<size_t>(size, kUnbounded);
}

Regex any_text(Bounds length = {}) {
  return Regex::around(Regex::Kind::repeat, Regex::one_of(CharacterSet::all()), length);
}

// Removes the anchors at one edge. Where there is none, a match anywhere may have any text beside it.
void settle_edge(Regex& regex, Regex::Kind anchor, Regex::Use use) {
  const bool at_start = anchor == Regex::Kind::start;
  if (regex.kind == anchor) {
    regex = {};
  } else if (regex.kind == Regex::Kind::choice) {
    for (Regex& part : regex.parts) settle_edge(part, anchor, use);
  } else if (regex.kind == Regex::Kind::sequence && !regex.parts.empty()) {
    settle_edge(at_start ? regex.parts.front() : regex.parts.back(), anchor, use);
  } else if (use == Regex::Use::in_schema) {
    regex = Regex::around(Regex::Kind::sequence, std::move(regex));
    regex.parts.insert(at_start ? regex.parts.begin() : regex.parts.end(), any_text());
  }
}

// How a plain pattern's texts begin and end. All characters beyond ASCII count as one, which is close enough.
struct Outline {
  using Characters = std::bitset<129>;

  Characters first;
  Characters further;  // that may carry on a text which is complete already
  bool may_be_empty = true;
  bool has_count = false;
  bool counts_ambiguously = false;

  void append(const Outline& next) {
    const bool joint_is_unclear = (further & next.first).any();
    counts_ambiguously |= next.counts_ambiguously || (joint_is_unclear && next.has_count);
    has_count |= next.has_count;
    if (may_be_empty) first |= next.first;
    further = next.may_be_empty || joint_is_unclear ? further | next.further : next.further;
    may_be_empty &= next.may_be_empty;
  }

  void add_option(const Outline& other) {
    first |= other.first;
    further |= other.further;
    may_be_empty |= other.may_be_empty;
    if (may_be_empty) further |= first;
    has_count |= other.has_count;
    counts_ambiguously |= other.counts_ambiguously;
  }

  void repeat(Bounds count) {
    has_count |= count.lowest > 1 || (count.highest > 1 && count.highest != kUnbounded);
    counts_ambiguously |= count.highest > 1 && has_count && (further & first).any();
    if (count.lowest != count.highest) further |= first;
    may_be_empty |= count.lowest == 0;
  }
};

Outline outline_of(const Regex& regex) {
  Outline outline{.may_be_empty = regex.kind != Regex::Kind::character && regex.kind != Regex::Kind::choice};
  for (const auto [first, last] : regex.characters.ranges()) {
    for (char32_t code = std::min(first, U'\x80'); code <= std::min(last, U'\x80'); ++code) outline.first.set(code);
  }
  for (const Regex& part : regex.parts) {
    if (regex.kind == Regex::Kind::choice) {
      outline.add_option(outline_of(part));
    } else {
      outline.append(outline_of(part));
    }
  }
  if (regex.kind == Regex::Kind::repeat) outline.repeat(regex.count);
  return outline;
}

// A length is simple to change if all its freedom lies in one repeat of a single character. Null if it does not.
Regex* free_repeat(Regex& regex) {
  if (regex.kind == Regex::Kind::repeat) {
    const Bounds one = regex.parts.front().length();
    return one.lowest == 1 && one.highest == 1 ? &regex : nullptr;
  }
  const auto varies = [](const Regex& part) { return part.length().lowest != part.length().highest; };
  if (regex.kind != Regex::Kind::sequence || std::ranges::count_if(regex.parts, varies) != 1) return nullptr;
  return free_repeat(*std::ranges::find_if(regex.parts, varies));
}

}  // namespace

Regex Regex::parse(std::string_view pattern, Use use) {
  Regex regex = read_regex(pattern, use);
  Regex settled = regex;
  settle_edge(settled, Kind::start, use);
  settle_edge(settled, Kind::end, use);
  if (settled.is_plain()) return settled;
  if (use == Use::in_schema) return {.parts = {any_text(), std::move(regex), any_text()}};
  return regex;
}

Regex Regex::one_of(CharacterSet characters) { return {.kind = Kind::character, .characters = std::move(characters)}; }

Regex Regex::around(Kind kind, Regex part, Bounds count) {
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

Regex Regex::meeting(std::vector<Regex> wanted, std::vector<Regex> unwanted, Bounds length) {
  Regex all;
  const auto look = [&](Kind ahead, Regex& regex) {
    Regex whole = around(Kind::sequence, std::move(regex));
    whole.parts.push_back({.kind = Kind::end});
    all.parts.push_back(around(ahead, std::move(whole)));
  };
  for (Regex& regex : wanted) look(Kind::ahead, regex);
  for (Regex& regex : unwanted) look(Kind::not_ahead, regex);
  all.parts.push_back(any_text(length));
  return all;
}

bool Regex::mentions(char32_t character) const {
  return characters.has(character) ||
         std::ranges::any_of(parts, [&](const Regex& part) { return part.mentions(character); });
}

bool Regex::is_plain() const { return kind < Kind::start && std::ranges::all_of(parts, &Regex::is_plain); }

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

bool Regex::counts_ambiguously() const { return outline_of(*this).counts_ambiguously; }

bool Regex::limit_length(Bounds limits) {
  const Bounds own = length();
  if (own.lowest >= limits.lowest && own.highest <= limits.highest) return true;
  Regex* free = free_repeat(*this);
  if (free == nullptr || own.lowest > limits.highest) return false;
  const uint32_t fixed = own.lowest - free->count.lowest;
  free->count.lowest = std::max(own.lowest, limits.lowest) - fixed;
  if (limits.highest < own.highest) free->count.highest = limits.highest - fixed;
  return true;
}

std::optional<uint32_t> Regex::lift_longest() {
  const uint32_t longest = length().highest;
  Regex* free = free_repeat(*this);
  if (free == nullptr) return {};
  free->count.highest = kUnbounded;
  return longest;
}

RuleId Regex::add_to(Grammar& grammar, const Spelling& spell) const { return add_after({}, grammar, spell); }

// Each rule stands for the whole text so far, and recurs on its left. All then begin at one place, so the recognizer
// need not tell apart the many ways in which a pattern such as .*a.* can split a text.
RuleId Regex::add_after(std::optional<RuleId> before, Grammar& grammar, const Spelling& spell) const {
  const auto then = [&](RuleId rule) { return before ? grammar.sequence({*before, rule}) : rule; };
  if (kind == Kind::character) return then(spell(characters));
  if (kind == Kind::sequence) {
    for (const Regex& part : parts) before = part.add_after(before, grammar, spell);
    return before ? *before : grammar.sequence({});
  }
  if (kind == Kind::choice) {
    std::vector<RuleId> options;
    options.reserve(parts.size());
    for (const Regex& part : parts) options.push_back(part.add_after(before, grammar, spell));
    return grammar.choice(std::move(options));
  }
  if (count.highest <= kMostCopies && counts_ambiguously() && grammar.has_room_for(size_of(*this))) {
    // With a copy of the part for each count, the recognizer follows each count once, wherever its repeats began.
    std::vector<RuleId> counted{before ? *before : grammar.sequence({})};
    while (counted.size() <= count.highest) counted.push_back(parts[0].add_after(counted.back(), grammar, spell));
    return grammar.choice({counted.begin() + std::min<size_t>(count.lowest, counted.size()), counted.end()});
  }
  if (count.highest != kUnbounded || count.lowest > 1)
    return then(grammar.repeat(parts[0].add_to(grammar, spell), count));
  const RuleId so_far = grammar.declare();
  const RuleId with_one_more = parts[0].add_after(so_far, grammar, spell);
  grammar.define(so_far, grammar.choice({before ? *before : grammar.sequence({}), with_one_more}));
  return count.lowest == 0 ? so_far : with_one_more;
}

RuleId add_regex(Grammar& grammar, const Regex& regex, const Regex::Spelling& spell) {
  if (!regex.is_plain()) return Automaton::for_grammar(regex, grammar).add_to(grammar, spell);
  if (regex.counts_ambiguously() && grammar.spare_steps() > Automaton::kBudget) {
    try {
      // This automaton only saves time, so it leaves enough steps for one that is needed.
      return Automaton::for_grammar(regex, grammar, Automaton::kBudget).add_to(grammar, spell);
    } catch (const Error&) {
      return regex.add_to(grammar, spell);
    }
  }
  return regex.add_to(grammar, spell);
}

RuleId add_regex(Grammar& grammar, std::string_view pattern) {
  const auto spell = [&](const CharacterSet& set) { return grammar.character(set); };
  return add_regex(grammar, Regex::parse(pattern, Regex::Use::whole_text), spell);
}

}  // namespace samovar
