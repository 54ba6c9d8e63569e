// The AST of a regular expression, and its compilation to grammar rules. The syntax is JavaScript's, as in JSON Schema,
// without look-behind, back references and \b.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace samovar {

struct Regex {
  enum class Kind { sequence, choice, repeat, character, start, end, lookahead, negative_lookahead };
  // In a schema, a pattern may match anywhere in the string, and has the meaning that Python's jsonschema gives it: \d
  // and \w include the digits and letters of all scripts, and a dot excludes only \n.
  enum class Mode { whole_text, in_schema };
  using CharacterEncoder = std::function<RuleId(const CharacterSet&)>;  // returns the rule for one character of a set

  Kind kind = Kind::sequence;
  std::vector<Regex> parts;
  Bounds count;  // of a repeat
  CharacterSet characters;

  // The result matches whole texts in either mode. Throws for syntax that a grammar cannot express.
  static Regex parse(std::string_view pattern, Mode mode);
  static Regex one_of(CharacterSet characters);
  static Regex wrap(Kind kind, Regex part, Bounds count = {});
  static Regex literal(std::string_view text);
  static Regex containing(std::string_view text);

  // Matches the texts within `length` that match all of `wanted` and none of `unwanted`.
  static Regex intersection(std::vector<Regex> wanted, std::vector<Regex> unwanted, Bounds length);

  bool mentions(char32_t character) const;  // whether any of the pattern's character sets has it

  // Whether the pattern has neither anchors nor look-ahead. The methods below require that; other patterns need a Dfa.
  bool has_no_assertions() const;

  Bounds length() const;  // the shortest and longest match, in characters

  // Whether one text can match a counted repeat with different counts, as with (\S+\s*){30,100}. With ordinary rules,
  // the recognizer would have to track every count from every position where a repetition may have begun.
  bool has_ambiguous_count() const;

  // Restricts the pattern to texts within `limits`, in characters. Returns false, and changes nothing, if that takes
  // more than changing the count of one repeat.
  bool limit_length(Bounds limits);

  // Removes the upper bound on the length, if that comes from one repeat, and returns the bound that was removed.
  std::optional<uint32_t> remove_max_length();

  RuleId add_to(Grammar& grammar, const CharacterEncoder& encode) const;
  // Returns a rule for `before`, if given, followed by this pattern.
  RuleId add_after(std::optional<RuleId> before, Grammar& grammar, const CharacterEncoder& encode) const;
};

// Returns the rule for texts that the pattern matches in full. Throws if the pattern needs a DFA that is too large.
RuleId add_regex(Grammar& grammar, const Regex& regex, const Regex::CharacterEncoder& encode);
RuleId add_regex(Grammar& grammar, std::string_view pattern);

}  // namespace samovar
