#include "text/grammar/string_rules.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/grammar/regex.h"

namespace samovar {
namespace {

// Other formats are annotations, as JSON Schema says.
std::optional<std::string> pattern_of_format(const std::string& format) {
  static const std::map<std::string, std::string> kPatterns = [] {
    const std::string leap_year = R"([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)";
    const std::string day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    const std::string date = R"(([1-9]\d{3}-()" + day + ")|(" + leap_year + ")-02-29)";
    const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
    const std::string time = minute + R"(:[0-5]\d(\.\d{1,6})?(Z|[+-])" + minute + ")";
    const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,28}[a-zA-Z0-9])?";
    const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string clock = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
    return std::map<std::string, std::string>{
        {"date", date},
        {"time", time},
        {"date-time", date + "T" + time},
        {"duration", R"(P(\d+W|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + clock + ")?|" + clock + ")"},
        {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
        {"hostname", label + R"((\.)" + label + "){0,7}"},
        {"email", R"([\w+-]+(\.[\w+-]+)*@)" + label + R"((\.)" + label + "){1,7}"},
        {"ipv4", octet + R"((\.)" + octet + "){3}"},
        {"ipv6", "[0-9a-fA-F]{1,4}(:[0-9a-fA-F]{1,4}){7}"},
    };
  }();
  const auto found = kPatterns.find(format);
  return found == kPatterns.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Regex> regex_of(const Schema& schema, Bounds length) {
  const std::vector<const Json*> patterns = schema.all("pattern", &Json::is_string);
  if (patterns.size() > 1) schema.loosen("pattern");
  try {
    if (!patterns.empty()) {
      Regex regex = Regex::parse(patterns.front()->get<std::string>(), Regex::Match::anywhere);
      if (!regex.limit_length({length.lowest, kUnbounded})) schema.loosen("minLength");
      if (!regex.limit_length({0, length.highest})) schema.loosen("maxLength");
      return regex;
    }
  } catch (const Error&) {
    schema.loosen("pattern");
  }
  for (const Json* format : schema.all("format", &Json::is_string)) {
    const std::optional<std::string> pattern = pattern_of_format(*format);
    if (!pattern) continue;
    if (Regex regex = Regex::parse(*pattern, Regex::Match::whole_text); regex.limit_length(length)) return regex;
    schema.loosen("format");
  }
  return {};
}

}  // namespace

RuleId StringRules::character(const CharacterSet& set) {
  if (!closing_.empty()) return grammar_.character(set.without(CharacterSet::only(first_character(closing_).code)));
  if (const auto known = characters_.find(set); known != characters_.end()) return known->second;

  std::vector<RuleId> escapes;
  for (const char32_t code : std::u32string_view(U"\"\\\b\f\n\r\t")) {
    if (!set.has(code)) continue;
    const std::string quoted = write_json(std::string(1, static_cast<char>(code)));
    escapes.push_back(grammar_.text(quoted.substr(2, 1)));
  }
  if (set.has('/')) escapes.push_back(grammar_.text("/"));
  if (set.complement().ranges().empty()) {
    escapes.push_back(add_regex(grammar_, "u([0-9a-cA-CefEF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2}"));  // no surrogate
  }
  const RuleId plain = grammar_.character(set.without({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}));
  const RuleId escaped = grammar_.sequence({grammar_.text("\\"), grammar_.choice(std::move(escapes))});
  return characters_[set] = grammar_.choice({plain, escaped});
}

RuleId StringRules::content(const Schema& schema) {
  const Bounds length = schema.bounds("minLength", "maxLength");
  if (const std::optional<Regex> regex = regex_of(schema, length)) {
    return regex->add_to(grammar_, [this](const CharacterSet& set) { return character(set); });
  }
  return closing_.empty() ? grammar_.repeat(character(CharacterSet::all()), length)
                          : grammar_.without({closing_}, length);
}

// Walks a trie of the names. A text is none of them once it leaves the trie, or if it ends where no name does.
RuleId add_other_name(Grammar& grammar, const CharacterSet& alphabet, std::span<const std::string> names) {
  struct Node {
    RuleId rule;
    std::map<char32_t, size_t> children;
    bool ends_name = false;
  };
  std::vector<Node> trie{{grammar.declare(), {}, true}};
  for (std::string_view name : names) {
    size_t node = 0;
    for (; !name.empty(); name.remove_prefix(first_character(name).size)) {
      node = trie[node].children.emplace(first_character(name).code, trie.size()).first->second;
      if (node == trie.size()) trie.push_back({grammar.declare()});
    }
    trie[node].ends_name = true;
  }
  const RuleId anything = grammar.repeat(grammar.character(alphabet));
  for (const Node& node : trie) {
    std::vector<RuleId> options;
    std::vector<CharacterSet::Range> taken;
    for (const auto& [code, child] : node.children) {
      taken.push_back({code, code});
      if (!alphabet.has(code)) continue;
      options.push_back(grammar.sequence({grammar.character(CharacterSet::only(code)), trie[child].rule}));
    }
    options.push_back(grammar.sequence({grammar.character(alphabet.without(CharacterSet(taken))), anything}));
    if (!node.ends_name) options.push_back(grammar.text(""));
    grammar.define(node.rule, grammar.choice(std::move(options)));
  }
  return trie.front().rule;
}

}  // namespace samovar
