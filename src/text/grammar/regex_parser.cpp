#include "text/grammar/regex_parser.h"

#include <utf8proc.h>

#include "base/strings.h"
#include "text/grammar/source_reader.h"

namespace samovar {
namespace {

constexpr size_t kLongestPattern = 100'000;
constexpr size_t kMaxRanges = 200'000;  // \w has about 750 in a schema
constexpr std::string_view kWordCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// The character sets of \d, \w and \s, and the line ends that a dot excludes.
struct NamedClasses {
  CharacterSet digit;
  CharacterSet word;
  CharacterSet space;
  CharacterSet line_end;
};

CharacterSet spaces_and(std::vector<CharacterSet::Range> ranges) {
  for (const char32_t code : std::u32string_view(U"\t\n\v\f\r \xA0\x1680\x2028\x2029\x202F\x205F\x3000")) {
    ranges.push_back({code, code});
  }
  ranges.push_back({0x2000, 0x200A});
  return CharacterSet(std::move(ranges));
}

const NamedClasses& javascript_classes() {
  static const NamedClasses kClasses{{{'0', '9'}},
                                     {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}},
                                     spaces_and({{0xFEFF, 0xFEFF}}),
                                     {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}};
  return kClasses;
}

const NamedClasses& python_classes() {
  static const NamedClasses kClasses = [] {
    std::vector<CharacterSet::Range> digits;
    std::vector<CharacterSet::Range> word{{'_', '_'}};
    for (char32_t code = 0; code <= kLastCharacter; ++code) {
      const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
      const bool is_letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
      const bool is_numeral = category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO;
      if (category == UTF8PROC_CATEGORY_ND) digits.push_back({code, code});
      if (is_letter || is_numeral) word.push_back({code, code});
    }
    return NamedClasses{CharacterSet(std::move(digits)), CharacterSet(std::move(word)),
                        spaces_and({{0x1C, 0x1F}, {0x85, 0x85}}), CharacterSet::only('\n')};
  }();
  return kClasses;
}

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Regex::Mode mode)
      : in_(pattern, "The pattern"),
        is_in_schema_(mode == Regex::Mode::in_schema),
        classes_(is_in_schema_ ? python_classes() : javascript_classes()) {}

  Regex parse() {
    if (in_.rest().size() > kLongestPattern) in_.refuse("is too long");
    Regex regex = alternatives(0);
    if (!in_.rest().empty()) in_.refuse("closes a group that is not open");
    return regex;
  }

 private:
  Regex alternatives(size_t depth) {
    if (depth > SourceReader::kDeepestGroup) in_.refuse("nests too deep");
    Regex choice{.kind = Regex::Kind::choice};
    do {
      Regex& sequence = choice.parts.emplace_back();
      while (!in_.rest().empty() && !in_.sees_one_of("|)")) sequence.parts.push_back(quantified(atom(depth)));
    } while (in_.take("|"));
    return choice.parts.size() == 1 ? std::move(choice.parts.front()) : std::move(choice);
  }

  Regex quantified(Regex part) {
    const std::optional<Bounds> count = in_.quantifier();
    if (!count) return part;
    in_.take("?");  // a lazy repeat matches the same texts
    return Regex::wrap(Regex::Kind::repeat, std::move(part), *count);
  }

  Regex atom(size_t depth) {
    if (in_.take("^") || in_.take("\\A")) return {.kind = Regex::Kind::start};
    if (in_.take("$") || in_.take("\\Z") || in_.take("\\z")) return {.kind = Regex::Kind::end};
    if (in_.take(".")) return Regex::one_of(classes_.line_end.complement());
    if (in_.take("[")) return Regex::one_of(character_class());
    if (in_.take("(")) return group(depth + 1);
    if (in_.sees_one_of("*+?")) in_.refuse("has nothing to repeat");
    return Regex::one_of(character_or_escape());
  }

  Regex group(size_t depth) {
    const bool is_ahead = in_.take("?=");
    if (is_ahead || in_.take("?!")) {
      Regex look =
          Regex::wrap(is_ahead ? Regex::Kind::lookahead : Regex::Kind::negative_lookahead, alternatives(depth));
      in_.expect(")");
      return look;
    }
    if (in_.take("?") && !in_.take(":")) {
      const bool named = (in_.take("<") || in_.take("P<")) && !in_.take_all_of(kWordCharacters).empty();
      if (!named) in_.refuse("has look-behind or flags, which a grammar cannot express");
      in_.expect(">");
    }
    Regex inside = alternatives(depth);
    in_.expect(")");
    return inside;
  }

  CharacterSet character_class() {
    const bool negated = in_.take("^");
    std::vector<CharacterSet::Range> ranges;
    const auto is_single = [](const CharacterSet& set) {
      return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].last;
    };
    // In Python, a `]` at the start of a class is literal: [^]] is any character but a bracket. If no other `]`
    // follows, only JavaScript's [^] can be meant.
    if (is_in_schema_ && in_.sees_one_of("]") && contains(in_.rest().substr(1), "]")) {
      in_.expect("]");
      ranges.push_back({']', ']'});
    }
    while (!in_.take("]")) {
      const CharacterSet first = character_or_escape();
      ranges.insert(ranges.end(), first.ranges().begin(), first.ranges().end());
      if (!is_single(first) || in_.rest().starts_with("-]") || !in_.take("-")) continue;
      const CharacterSet last = character_or_escape();
      if (!is_single(last) || last < first) in_.refuse("has a range that runs backwards or ends in a class");
      ranges.back().last = last.ranges()[0].last;
    }
    const CharacterSet set(std::move(ranges));
    return negated ? set.complement() : set;
  }

  // A character or an escape.
  CharacterSet character_or_escape() {
    if (!in_.take("\\")) return CharacterSet::only(in_.character());
    for (const auto& [letters, set] :
         {std::pair{"dD", &classes_.digit}, {"wW", &classes_.word}, {"sS", &classes_.space}}) {
      if (!in_.sees_one_of(letters)) continue;
      range_count_ += set->ranges().size();
      if (range_count_ > kMaxRanges) in_.refuse("has too many classes");
      return static_cast<char>(in_.character()) == letters[0] ? *set : set->complement();
    }
    return CharacterSet::only(escaped());
  }

  char32_t escaped() {
    constexpr std::string_view kLetters = "tnvfr";  // for the codes 9 to 13
    if (in_.sees_one_of(kLetters)) return '\t' + kLetters.find(static_cast<char>(in_.character()));
    if (in_.take("0")) {
      if (in_.sees_one_of("01234567")) in_.refuse("has an octal escape, which is not supported");
      return 0;
    }
    if (in_.take("x")) return in_.hex_character(2);
    if (in_.take("u{")) {
      const char32_t code = in_.hex_character(in_.rest().find('}'));
      in_.expect("}");
      return code;
    }
    if (in_.take("u")) {
      const char32_t code = in_.hex_character(4);
      if (code >> 10 != 0xD800 >> 10 || !in_.take("\\u")) return code;
      const char32_t low = in_.hex_character(4);
      if (low >> 10 != 0xDC00 >> 10) in_.refuse("has half a surrogate pair");
      return 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    if (!in_.sees_one_of("_") && in_.sees_one_of(kWordCharacters)) in_.refuse("has an escape that is not supported");
    return in_.character();
  }

  SourceReader in_;
  bool is_in_schema_;
  const NamedClasses& classes_;
  size_t range_count_ = 0;
};

}  // namespace

Regex parse_regex_ast(std::string_view pattern, Regex::Mode mode) { return RegexParser(pattern, mode).parse(); }

}  // namespace samovar
