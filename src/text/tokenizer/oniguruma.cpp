#include "text/tokenizer/oniguruma.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr int kDeepestNesting = 32;

// The members of \s and \w, for use inside brackets. PCRE2's own \s differs: it also matches U+180E.
constexpr std::string_view kSpaces =
    R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";
constexpr std::string_view kWordCharacters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
// Outside a character class, Oniguruma's \w also matches Latin-1's superscripts and fractions.
constexpr std::string_view kLatinNumbers = R"(\x{B2}\x{B3}\x{B9}\x{BC}-\x{BE})";

// The \p{...} names of more than two letters that are not scripts.
constexpr std::array<std::string_view, 6> kBinaryProperties{"Alphabetic", "Emoji",     "Extended_Pictographic",
                                                            "Lowercase",  "Uppercase", "White_Space"};

// A recursive-descent parser of Oniguruma's syntax. Each method consumes one construct and returns it in PCRE2's.
class Translator {
 public:
  explicit Translator(std::string_view pattern) : rest_(pattern) {}

  std::string all() {
    std::string result = sequence(0);
    if (!rest_.empty()) refuse("a parenthesis that was never opened");
    return result;
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) { fail("it has {}", what); }

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string take_bytes(size_t count) {
    if (count > rest_.size()) refuse("an unexpected end");
    std::string bytes(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string take_character() { return take_bytes(rest_.empty() ? 1 : first_character(rest_).size); }

  std::string take_until(char closing) {
    std::string content = take_bytes(rest_.find(closing));
    rest_.remove_prefix(1);
    return content;
  }

  std::string sequence(int depth) {
    if (depth > kDeepestNesting) refuse("groups that nest too deep");
    std::string result;
    while (!rest_.empty() && rest_[0] != ')') result += take("|") ? "|" : with_quantifiers(atom(depth));
    return result;
  }

  std::string atom(int depth) {
    if (take("(")) return group(depth + 1);
    if (take("[")) return character_class(depth + 1);
    if (take("\\")) return escape();
    if (take("{")) return "\\{";
    return take_character();
  }

  // Appends the quantifiers that follow `item`. In Oniguruma, a + after an interval and the ? in {n}? are separate
  // quantifiers. PCRE2 would read them as possessive and lazy modifiers, so the item is wrapped in a group first.
  std::string with_quantifiers(std::string item) {
    for (bool quantified = false;; quantified = true) {
      std::string quantifier = interval();
      if (quantifier.find(',') != std::string::npos && take("?")) quantifier += '?';
      if (quantifier.empty()) {
        if (rest_.find_first_of("?*+") != 0) return item;
        quantifier = take_bytes(1);
        if (rest_.find_first_of("?+") == 0) quantifier += take_bytes(1);
      }
      if (quantified) item = fmt::format("(?:{})", item);
      item += quantifier;
    }
  }

  std::string interval() {
    if (!rest_.starts_with('{')) return {};
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (end == std::string_view::npos || rest_[end] != '}') return {};
    const std::string_view bounds = rest_.substr(1, end - 1);
    if (bounds.empty() || bounds == "," || std::ranges::count(bounds, ',') > 1) return {};
    rest_.remove_prefix(end + 1);
    return fmt::format("{{{}{}}}", bounds.starts_with(',') ? "0" : "", bounds);
  }

  std::string group(int depth) {
    std::string opening = "(?:";
    if (take("?")) {
      const size_t size = rest_.starts_with('<') ? 2 : rest_.find_first_not_of("im-") + 1;
      std::string kind = take_bytes(size);
      if (kind.empty() || kind.find_last_of(":=!>)") != kind.size() - 1) refuse("a group that starts with (?" + kind);
      std::ranges::replace(kind, 'm', 's');  // Oniguruma's (?m) is PCRE2's (?s): the dot matches a newline
      // Bare options such as (?i) open an implicit group, which lasts to the end of the enclosing group.
      if (kind.ends_with(')')) return fmt::format("(?{}:{})", kind.substr(0, kind.size() - 1), sequence(depth));
      opening = "(?" + kind;
    }
    const std::string body = sequence(depth);
    if (!take(")")) refuse("a parenthesis that is never closed");
    return opening + body + ')';
  }

  // PCRE2's character classes cannot nest, so nested classes become alternatives, and intersections (&&) look-aheads.
  std::string character_class(int depth) {
    if (depth > kDeepestNesting) refuse("classes that nest too deep");
    const bool negated = take("^");
    std::string conditions;
    std::string members = take("]") ? "\\]" : "";
    std::string nested;
    const auto either = [&] {
      return members.empty() ? fmt::format("(?:(?!){})", nested) : fmt::format("(?:[{}]{})", members, nested);
    };
    while (!take("]")) {
      if (rest_.starts_with("[:")) refuse("a POSIX class");
      if (take("&&")) {
        conditions += fmt::format("(?={})", either());
        members.clear();
        nested.clear();
      } else if (take("[")) {
        nested += '|' + character_class(depth + 1);
      } else if (take("\\")) {
        members += escaped_members();
      } else {
        if (rest_.find_first_of("^.=:") == 0) members += '\\';  // special to PCRE2 at the start of a class
        members += take_character();
      }
    }
    if (conditions.empty() && nested.empty()) return fmt::format("[{}{}]", negated ? "^" : "", members);
    if (negated) return fmt::format("(?:(?!{}{})(?s:.))", conditions, either());
    return fmt::format("(?:{}{})", conditions, either());
  }

  // Translates the escape after a backslash, outside a character class.
  std::string escape() {
    const std::string word = fmt::format("{}{}", kWordCharacters, kLatinNumbers);
    if (take("w")) return fmt::format("[{}]", word);
    if (take("W")) return fmt::format("[^{}]", word);
    if (take("S")) return fmt::format("[^{}]", kSpaces);
    if (take("b")) return fmt::format("(?:(?<=[{0}])(?![{0}])|(?<![{0}])(?=[{0}]))", word);
    if (take("B")) return fmt::format("(?:(?<=[{0}])(?=[{0}])|(?<![{0}])(?![{0}]))", word);
    if (rest_.find_first_of("AzZ") == 0) return '\\' + take_bytes(1);
    return fmt::format("[{}]", escaped_members());
  }

  // Translates the escape after a backslash into members of a character class, without the brackets.
  std::string escaped_members() {
    if (take("s")) return std::string(kSpaces);
    if (take("S")) return "\\P{White_Space}";
    if (take("w")) return std::string(kWordCharacters);
    if (take("d")) return "\\p{Nd}";
    if (take("D")) return "\\P{Nd}";
    if (take("h")) return "0-9A-Fa-f";
    if (take("v")) return "\\x{B}";
    if (take("p{")) return property(take("^"));
    if (take("P{")) return property(!take("^"));
    if (take("u")) return fmt::format("\\x{{{}}}", take_bytes(4));
    if (take("x{")) return fmt::format("\\x{{{}}}", take_until('}'));
    // Only \x00 to \x7F are accepted. From \x80 on, Oniguruma means a raw byte and not a character.
    if (rest_.find_first_of("01234567", 1) == 1 && take("x")) return fmt::format("\\x{{{}}}", take_bytes(2));
    const bool plain = rest_.find_first_of("aefnrt") == 0;
    const std::string character = take_character();
    if (!plain && std::isalnum(static_cast<unsigned char>(character[0])) != 0) refuse("the escape \\" + character);
    return '\\' + character;
  }

  // In PCRE2 a bare script name means Script_Extensions, which includes shared punctuation. "sc:" selects Script.
  std::string property(bool negated) {
    const std::string name = take_until('}');
    const bool script = name == "Yi" || (name.size() > 2 && std::ranges::count(kBinaryProperties, name) == 0);
    return fmt::format("\\{}{{{}{}}}", negated ? 'P' : 'p', script ? "sc:" : "", name);
  }

  std::string_view rest_;
};

}  // namespace

std::string oniguruma_to_pcre2(std::string_view pattern) {
  // DeepSeek's pattern would rescan a run of spaces from each of its positions, in quadratic time. The look-behind
  // prevents that.
  if (pattern == R"(\s+$)") pattern = R"((?<!\s)\s+$)";
  return Translator(pattern).all();
}

}  // namespace samovar
