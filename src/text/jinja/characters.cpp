#include "text/jinja/characters.h"

#include <utf8proc.h>

#include <array>

#include "base/utf8.h"

namespace samovar::jinja {
namespace {

constexpr char32_t kDottedCapitalI = 0x130;
constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kFinalSigma = 0x3C2;

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

bool is_upper(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU); }
bool is_lower(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL); }
bool is_cased(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT); }

std::string to_lower_case(char32_t code, bool ends_word) {
  if (code == kDottedCapitalI) return "i\u0307";
  std::string result;
  append_utf8(result, code == kCapitalSigma && ends_word ? kFinalSigma : utf8proc_tolower(static_cast<int32_t>(code)));
  return result;
}

// utf8proc's case mappings are one to one. A character whose upper case is several characters (ß to SS) also case-folds
// to several, so it is folded first. `title_case` capitalizes only the first of them.
std::string to_upper_case(char32_t code, bool title_case) {
  std::array<int32_t, 4> folded{};
  ptrdiff_t count =
      utf8proc_decompose_char(static_cast<int32_t>(code), folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || is_upper(code)) {
    folded[0] = static_cast<int32_t>(code);
    count = 1;
  }
  std::string result;
  append_utf8(result, title_case ? utf8proc_totitle(folded[0]) : utf8proc_toupper(folded[0]));
  for (ptrdiff_t i = 1; i < count; ++i) append_utf8(result, title_case ? folded[i] : utf8proc_toupper(folded[i]));
  return result;
}

bool starts_word(Casing casing, size_t offset, char32_t previous) {
  if (casing == Casing::lower) return false;
  if (offset == 0) return true;
  if (casing == Casing::title) return !is_cased(previous);
  return casing == Casing::title_words &&
         (is_space(previous) || std::u32string_view(U"-({[<").find(previous) != std::u32string_view::npos);
}

bool has_only_case(std::string_view bytes, bool (*wanted)(char32_t)) {
  bool any = false;
  bool all = true;
  for_each_character(bytes, [&](Character character) {
    if (!is_cased(character.code)) return;
    any = true;
    all = all && wanted(character.code);
  });
  return any && all;
}

}  // namespace

Character character_at(std::string_view bytes, size_t offset) {
  const auto lead = static_cast<unsigned char>(bytes[offset]);
  if (lead < 0x80) return {lead, offset, offset + 1};
  const Utf8Character character = first_character(bytes.substr(offset));
  return {character.code, offset, offset + character.size};
}

Character character_before(std::string_view bytes, size_t offset) {
  size_t begin = offset - 1;
  while (begin > 0 && offset - begin < 4 && (static_cast<unsigned char>(bytes[begin]) & 0xC0) == 0x80) --begin;
  const Character character = character_at(bytes.substr(0, offset), begin);
  return character.end == offset ? character : Character{kReplacementCharacter, offset - 1, offset};
}

size_t count_characters(std::string_view bytes) {
  size_t count = 0;
  for_each_character(bytes, [&](Character) { ++count; });
  return count;
}

size_t offset_of_character(std::string_view bytes, size_t index) {
  size_t at = 0;
  for (; index > 0 && at < bytes.size(); --index) at = character_at(bytes, at).end;
  Budget::spend(at / 4);
  return at;
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }

bool is_digit(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND); }

bool is_letter_or_number(char32_t code) {
  return is_letter(code) || in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

Text with_casing(const Text& text, Casing casing) {
  const std::string_view bytes = text.bytes();
  Text result;
  char32_t previous = 0;
  for_each_character(bytes, [&](Character character) {
    const Origin origin = text.origin_at(character.begin);
    if (character.code == kReplacementCharacter) {
      result.append(text, {character.begin, character.end});
    } else if (casing == Casing::upper || starts_word(casing, character.begin, previous)) {
      result.append(to_upper_case(character.code, casing == Casing::title || casing == Casing::capitalized), origin);
    } else {
      const bool last = character.end == bytes.size() || !is_cased(character_at(bytes, character.end).code);
      result.append(to_lower_case(character.code, last && is_cased(previous)), origin);
    }
    previous = character.code;
  });
  return result;
}

bool is_all_lower(std::string_view bytes) { return has_only_case(bytes, is_lower); }

bool is_all_upper(std::string_view bytes) { return has_only_case(bytes, is_upper); }

}  // namespace samovar::jinja
