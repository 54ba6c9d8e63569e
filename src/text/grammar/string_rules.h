// The rules for what stands between a string's quotes.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/automaton.h"
#include "text/grammar/schema.h"

namespace samovar {

class StringRules {
 public:
  // With `closing`, strings have no escapes and end at that marker. Without it they are JSON's.
  StringRules(Grammar& grammar, std::string_view closing) : grammar_(grammar), closing_(closing) {}

  // For the schema's lengths, pattern and format.
  RuleId content(const Schema& schema);

  // Whether the text meets the schema's lengths and patterns.
  bool fits(const std::string& text, const Schema& schema);

  // The text itself, with or without escapes.
  RuleId literal(std::string_view text);

  // These throw for a pattern that is not supported, or once the patterns have become too much to follow.
  Regex parse(std::string_view pattern);
  RuleId content(const Regex& regex);
  bool matches(const std::string& pattern, const std::string& text);

 private:
  struct Patterns {
    std::vector<Regex> regexes;
    const char* keyword = "pattern";  // that they come from
    uint32_t longest = kUnbounded;
  };

  Patterns patterns_of(const Schema& schema);
  Regex::Spelling spelling() const;
  bool may_hold_closing(const Regex& regex) const;
  std::optional<RuleId> content_meeting(std::vector<Regex> regexes, Bounds length);

  Grammar& grammar_;
  std::string closing_;
  std::map<std::string, Automaton> automata_;
};

// The characters of a member's name. One that stands without quotes may not be empty, and its reader trims it.
struct NameAlphabet {
  CharacterSet characters = CharacterSet::all();
  Encoding encoding = Encoding::json_string;

  bool is_bare() const { return encoding == Encoding::utf8; }
};

// A name that is none of these.
RuleId add_other_name(Grammar& grammar, const NameAlphabet& alphabet, std::span<const std::string> names);

}  // namespace samovar
