#include "text/grammar/gbnf.h"

#include <map>

#include "base/error.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "text/grammar/source_reader.h"

namespace samovar {
namespace {

constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

class GbnfParser {
 public:
  GbnfParser(Grammar& grammar, std::string_view source) : grammar_(grammar), in_(source, "The grammar") {}

  RuleId parse() {
    for (skip_space(in_); !in_.rest().empty();) {
      if (!sees_definition()) in_.refuse("needs a rule, as in 'name ::= ...'");
      NamedRule& rule = named(in_.take_all_of(kNameCharacters));
      skip_space(in_);
      in_.expect("::=");
      grammar_.define(rule.id, alternatives(0));
      rule.defined = true;
    }
    const RuleId root = named("root").id;
    for (const auto& [name, rule] : rules_) {
      if (!rule.defined) fail("The grammar does not define the rule '{}'.", name);
    }
    return root;
  }

 private:
  struct NamedRule {
    RuleId id;
    bool defined = false;
  };

  static void skip_space(SourceReader& in) {
    for (in.take_all_of(" \t\r\n"); in.take("#"); in.take_all_of(" \t\r\n")) {
      while (!in.rest().empty() && !in.sees_one_of("\r\n")) in.character();
    }
  }

  bool sees_definition() const {
    SourceReader ahead = in_;
    if (ahead.take_all_of(kNameCharacters).empty()) return false;
    skip_space(ahead);
    return ahead.take("::=");
  }

  NamedRule& named(std::string_view name) {
    if (!rules_.contains(name)) rules_.emplace(name, NamedRule{grammar_.declare()});
    return rules_.at(name);
  }

  RuleId alternatives(size_t depth) {
    if (depth > SourceReader::kDeepestGroup) in_.refuse("nests too deep");
    std::vector<RuleId> options;
    do {
      std::vector<RuleId> parts;
      for (skip_space(in_); !in_.rest().empty() && !in_.sees_one_of("|)") && !sees_definition(); skip_space(in_)) {
        const std::optional<Bounds> count = parts.empty() ? std::nullopt : in_.quantifier();
        if (count) {
          parts.back() = grammar_.repeat(parts.back(), *count);
        } else {
          parts.push_back(element(depth));
        }
      }
      options.push_back(grammar_.sequence(std::move(parts)));
    } while (in_.take("|"));
    return grammar_.choice(std::move(options));
  }

  RuleId element(size_t depth) {
    if (in_.take("\"")) return literal();
    if (in_.take("[")) return character_class();
    if (in_.take(".")) return grammar_.character(CharacterSet::all());
    if (in_.take("(")) {
      const RuleId group = alternatives(depth + 1);
      in_.expect(")");
      return group;
    }
    if (in_.sees_one_of("<!")) in_.refuse("names a token, which is not supported; write its text in quotes");
    const std::string_view name = in_.take_all_of(kNameCharacters);
    if (name.empty()) in_.refuse("needs a text, a class, a group or a rule's name");
    return named(name).id;
  }

  RuleId literal() {
    std::string text;
    while (!in_.take("\"")) append_utf8(text, character());
    return grammar_.text(text);
  }

  RuleId character_class() {
    const bool negated = in_.take("^");
    std::vector<CharacterSet::Range> ranges;
    while (!in_.take("]")) {
      const char32_t first = character();
      const char32_t last = !in_.rest().starts_with("-]") && in_.take("-") ? character() : first;
      if (last < first) in_.refuse("has a range that runs backwards");
      ranges.push_back({first, last});
    }
    const CharacterSet set(std::move(ranges));
    return grammar_.character(negated ? set.complement() : set);
  }

  char32_t character() {
    if (!in_.take("\\")) return in_.character();
    if (in_.take("x")) return in_.hex_character(2);
    if (in_.take("u")) return in_.hex_character(4);
    if (in_.take("U")) return in_.hex_character(8);
    if (in_.take("t")) return '\t';
    if (in_.take("r")) return '\r';
    if (in_.take("n")) return '\n';
    if (!in_.sees_one_of("\\\"[]-^")) in_.refuse("has an unknown escape");
    return in_.character();
  }

  Grammar& grammar_;
  SourceReader in_;
  std::map<std::string_view, NamedRule> rules_;
};

}  // namespace

RuleId add_gbnf(Grammar& grammar, std::string_view source) {
  return GbnfParser(grammar, without_byte_order_mark(source)).parse();
}

}  // namespace samovar
