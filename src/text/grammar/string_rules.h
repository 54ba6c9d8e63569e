// Compiles a JSON schema's string keywords (lengths, pattern and format) to rules for the text between the quotes.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/dfa.h"
#include "text/grammar/schema.h"

namespace samovar {

class StringRules {
 public:
  // If `closing` is not empty, strings have no escapes and end at that marker. Otherwise they are JSON strings.
  StringRules(Grammar& grammar, std::string_view closing) : grammar_(grammar), closing_(closing) {}

  // The rule for strings that satisfy the schema's lengths, pattern and format. Loosens what it cannot enforce.
  RuleId content(const Schema& schema);

  // Whether the text meets the schema's lengths and patterns.
  bool fits(const std::string& text, const Schema& schema);

  // The rule for exactly this text. In a JSON string any character may be escaped, while the grammar has room for that.
  RuleId literal(std::string_view text);

  // These throw for an unsupported pattern, or when the grammar's build budget runs out.
  Regex parse(std::string_view pattern);
  RuleId content(const Regex& regex);
  bool matches(const std::string& pattern, const std::string& text);

 private:
  struct Patterns {
    std::vector<Regex> regexes;
    const char* keyword = "pattern";  // the keyword that the regexes come from
    uint32_t longest = kUnbounded;
  };

  Patterns patterns_of(const Schema& schema);
  Regex::CharacterEncoder encoder() const;
  bool may_hold_closing(const Regex& regex) const;
  std::optional<RuleId> content_matching_all(std::vector<Regex> regexes, Bounds length);

  Grammar& grammar_;
  std::string closing_;
  std::map<std::string, Dfa> dfas_;
};

// The characters allowed in a member's name. A bare (unquoted) name may not be empty, nor begin or end with a space,
// which the tool-call parser would trim.
struct NameAlphabet {
  CharacterSet characters = CharacterSet::all();
  Encoding encoding = Encoding::json_string;

  bool is_bare() const { return encoding == Encoding::utf8; }
};

// The rule for any name that is not in `names`.
RuleId add_other_name(Grammar& grammar, const NameAlphabet& alphabet, std::span<const std::string> names);

}  // namespace samovar
