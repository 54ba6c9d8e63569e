// Regular expressions, in the JavaScript syntax that JSON Schema uses, without look-behind, back references and \b.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace samovar {

struct Regex {
  enum class Kind { sequence, choice, repeat, character, start, end, ahead, not_ahead };
  // In a schema, a pattern may match anywhere, and means what it does to Python's jsonschema: \d and \w have the digits
  // and letters of all scripts, and a dot leaves out only \n.
  enum class Use { whole_text, in_schema };
  using Spelling = std::function<RuleId(const CharacterSet&)>;  // gives the rule for one character of a set

  Kind kind = Kind::sequence;
  std::vector<Regex> parts;
  Bounds count;
  CharacterSet characters;

  // The result describes whole texts. Throws for what a grammar cannot express.
  static Regex parse(std::string_view pattern, Use use);
  static Regex one_of(CharacterSet characters);
  static Regex around(Kind kind, Regex part, Bounds count = {});
  static Regex literal(std::string_view text);
  static Regex containing(std::string_view text);

  // The texts of that length which match all of `wanted` and none of `unwanted`.
  static Regex meeting(std::vector<Regex> wanted, std::vector<Regex> unwanted, Bounds length);

  bool mentions(char32_t character) const;  // in any of its sets

  // Whether it has neither anchors nor look-ahead. The methods below need that; any other pattern needs an Automaton.
  bool is_plain() const;

  Bounds length() const;  // of its texts, in characters

  // Whether a text may leave open how often a counted part has come, as in (\S+\s*){30,100}. Its own rules would then
  // have to follow each count from each place where the part may have begun.
  bool counts_ambiguously() const;

  // Narrows it to texts of this length, in characters. Returns false, and changes nothing, if that is not simple.
  bool limit_length(Bounds limits);

  // The reverse: lets it have texts of any greater length, if that is simple. Returns the limit that it had then.
  std::optional<uint32_t> lift_longest();

  RuleId add_to(Grammar& grammar, const Spelling& spell) const;
  RuleId add_after(std::optional<RuleId> before, Grammar& grammar, const Spelling& spell) const;
};

// The rule for texts that the pattern matches whole. Throws if it needs an automaton that is too large.
RuleId add_regex(Grammar& grammar, const Regex& regex, const Regex::Spelling& spell);
RuleId add_regex(Grammar& grammar, std::string_view pattern);

}  // namespace samovar
