#include "text/grammar/string_rules.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/grammar/string_formats.h"

namespace samovar {
namespace {

// The largest minLength that is enforced together with a pattern. The DFA needs states for each length below it.
constexpr uint32_t kLargestMinLength = 1024;

constexpr size_t kStepsOfWordClass = 20;
constexpr size_t kPartsOfLiteralByte = 8;  // the worst case, in which every character is a new one

}  // namespace

// \w has hundreds of ranges, and so costs far more than its two bytes.
Regex StringRules::parse(std::string_view pattern) {
  size_t steps = 0;
  for (size_t i = 1; i < pattern.size(); ++i) {
    if (pattern[i - 1] == '\\' && (pattern[i] == 'w' || pattern[i] == 'W')) steps += kStepsOfWordClass;
  }
  if (steps > grammar_.build_budget()) fail("The schema has too many patterns to follow. Simplify it.");
  grammar_.set_build_budget(grammar_.build_budget() - steps);
  return Regex::parse(pattern, Regex::Mode::in_schema);
}

StringRules::Patterns StringRules::patterns_of(const Schema& schema) {
  Patterns patterns;
  for (const Json* pattern : schema.all("pattern", &Json::is_string)) {
    try {
      patterns.regexes.push_back(parse(pattern->get_ref<const std::string&>()));
    } catch (const Error&) {
      schema.loosen("pattern");
    }
  }
  if (!patterns.regexes.empty()) return patterns;
  for (const Json* format : schema.all("format", &Json::is_string)) {
    if (std::optional<StringFormat> known = format_named(*format))
      return {{std::move(known->regex)}, "format", known->longest};
  }
  return {};
}

Regex::CharacterEncoder StringRules::encoder() const {
  return [this](const CharacterSet& set) {
    if (closing_.empty()) return grammar_.character(set, Encoding::json_string);
    return grammar_.character(closing_.size() == 1 ? set.without(CharacterSet::only(closing_.front())) : set);
  };
}

// Whether a match could contain the closing marker. A marker of one character cannot occur, because encoder() removes
// it from every set.
bool StringRules::may_hold_closing(const Regex& regex) const {
  return closing_.size() > 1 && std::ranges::all_of(closing_, [&](char byte) { return regex.mentions(byte); });
}

RuleId StringRules::literal(std::string_view text) {
  if (!closing_.empty()) return grammar_.text(text);
  if (!grammar_.has_room_for(kPartsOfLiteralByte * text.size())) {
    const std::string quoted = write_json(text);
    return grammar_.text(quoted.substr(1, quoted.size() - 2));
  }
  std::vector<RuleId> characters;
  for (; !text.empty(); text.remove_prefix(first_character(text).size)) {
    characters.push_back(encoder()(CharacterSet::only(first_character(text).code)));
  }
  return grammar_.sequence(std::move(characters));
}

RuleId StringRules::content(const Regex& regex) { return add_regex(grammar_, regex, encoder()); }

std::optional<RuleId> StringRules::content_matching_all(std::vector<Regex> regexes, Bounds length) {
  Regex& first = regexes.front();
  std::vector<Regex> unwanted;
  if (may_hold_closing(first)) unwanted.push_back(Regex::containing(closing_));
  if (first.has_no_assertions()) {
    if (regexes.size() == 1 && unwanted.empty() && first.limit_length(length)) return content(first);
    length.highest = std::min(length.highest, first.remove_max_length().value_or(kUnbounded));
  }
  if (length.lowest > kLargestMinLength || (length.highest != kUnbounded && length.highest > DfaTable::kLongestText))
    return {};
  try {
    const Regex all = Regex::intersection(std::move(regexes), std::move(unwanted), {length.lowest, kUnbounded});
    return Dfa::for_grammar(all, grammar_).add_to(grammar_, encoder(), length.highest);
  } catch (const Error&) {
    return {};
  }
}

RuleId StringRules::content(const Schema& schema) {
  Bounds length = schema.bounds("minLength", "maxLength");
  auto [regexes, keyword, longest] = patterns_of(schema);
  length.highest = std::min(length.highest, longest);
  if (!regexes.empty()) {
    if (const std::optional<RuleId> rule = content_matching_all(regexes, length)) return *rule;
    Regex& first = regexes.front();
    const bool needs_dfa = !first.has_no_assertions() || may_hold_closing(first);
    if (length.highest != kUnbounded && length.highest > DfaTable::kLongestText) {
      if (const std::optional<RuleId> rule = content_matching_all(regexes, {length.lowest, kUnbounded})) {
        schema.loosen("maxLength");
        return *rule;
      }
    }
    if (regexes.size() > 1 || needs_dfa) schema.loosen(keyword);
    if (!needs_dfa) {
      if (!first.limit_length({length.lowest, kUnbounded})) schema.loosen("minLength");
      if (!first.limit_length({0, length.highest})) schema.loosen(length.highest == longest ? keyword : "maxLength");
      return content(first);
    }
    if (first.has_no_assertions()) {
      length = {std::max(length.lowest, first.length().lowest), std::min(length.highest, first.length().highest)};
    }
  }
  return closing_.empty() ? grammar_.repeat(encoder()(CharacterSet::all()), length)
                          : grammar_.free_text({closing_}, length);
}

bool StringRules::matches(const std::string& pattern, const std::string& text) {
  auto known = dfas_.find(pattern);
  if (known == dfas_.end()) {
    known = dfas_.emplace(pattern, Dfa::for_grammar(parse(pattern), grammar_)).first;
  }
  return known->second.matches(text);
}

bool StringRules::fits(const std::string& text, const Schema& schema) {
  const Bounds length = schema.bounds("minLength", "maxLength");
  if (character_count(text) < length.lowest || character_count(text) > length.highest) return false;
  const std::vector<const Json*> patterns = schema.all("pattern", &Json::is_string);
  try {
    return schema.has_loosened("pattern") || std::ranges::all_of(patterns, [&](const Json* pattern) {
             return matches(pattern->get_ref<const std::string&>(), text);
           });
  } catch (const Error&) {
    schema.loosen("pattern");
    return true;
  }
}

// Builds a trie of the names. A text is not one of them if it leaves the trie, or ends at a node where no name ends.
RuleId add_other_name(Grammar& grammar, const NameAlphabet& alphabet, std::span<const std::string> names) {
  struct Node {
    RuleId rule;
    std::map<char32_t, size_t> children;
    bool may_end;
  };
  std::vector<Node> trie{{grammar.declare(), {}, !alphabet.is_bare()}};
  for (std::string_view name : names) {
    size_t node = 0;
    for (; !name.empty(); name.remove_prefix(first_character(name).size)) {
      node = trie[node].children.emplace(first_character(name).code, trie.size()).first->second;
      if (node == trie.size()) trie.push_back({grammar.declare(), {}, !alphabet.is_bare() || name.front() != ' '});
    }
    trie[node].may_end = false;
  }
  const auto one_of = [&](const CharacterSet& set) { return grammar.character(set, alphabet.encoding); };
  const CharacterSet space = alphabet.is_bare() ? CharacterSet::only(' ') : CharacterSet();
  const CharacterSet non_space = alphabet.characters.without(space);
  const RuleId spaces = grammar.repeat(one_of(space));
  const RuleId one_more = alphabet.is_bare() ? grammar.sequence({spaces, one_of(non_space)}) : one_of(non_space);
  const RuleId anything = grammar.repeat(one_more);
  for (const Node& node : trie) {
    std::vector<RuleId> options;
    std::vector<CharacterSet::Range> taken;
    for (const auto& [code, child] : node.children) {
      taken.push_back({code, code});
      if (!alphabet.characters.has(code)) continue;
      options.push_back(grammar.sequence({one_of(CharacterSet::only(code)), trie[child].rule}));
    }
    options.push_back(grammar.sequence({one_of(non_space.without(CharacterSet(taken))), anything}));
    if (alphabet.is_bare() && &node != &trie.front() && !node.children.contains(' ')) {
      options.push_back(grammar.sequence({one_of(space), one_more, anything}));
    }
    if (node.may_end) options.push_back(grammar.text(""));
    grammar.define(node.rule, grammar.choice(std::move(options)));
  }
  return trie.front().rule;
}

}  // namespace samovar
