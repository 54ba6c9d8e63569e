// The rules for what stands between a string's quotes.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/schema.h"

namespace samovar {

class StringRules {
 public:
  // With `closing`, strings have no escapes and end at that marker. Without it they are JSON's.
  StringRules(Grammar& grammar, std::string_view closing) : grammar_(grammar), closing_(closing) {}

  // For the schema's lengths, pattern and format.
  RuleId content(const Schema& schema);

  RuleId character(const CharacterSet& set);

 private:
  Grammar& grammar_;
  std::string closing_;
  std::map<CharacterSet, RuleId> characters_;
};

// One or more characters of `alphabet` that spell none of the names.
RuleId add_other_name(Grammar& grammar, const CharacterSet& alphabet, std::span<const std::string> names);

}  // namespace samovar
