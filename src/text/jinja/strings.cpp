#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "text/jinja/characters.h"

namespace samovar::jinja {
namespace {

// Finds the first separator in `rest`, searching from the side `from`. Without `separator`, any white space character
// is one; the caller must then have stripped that side.
std::optional<ByteRange> find_separator(std::string_view rest, std::optional<std::string_view> separator, Side from) {
  if (separator) {
    const size_t at = from == Side::left ? find_first(rest, *separator) : find_last(rest, *separator);
    return at == kNotFound ? std::nullopt : std::optional(ByteRange{at, at + separator->size()});
  }
  for (size_t passed = 0; passed < rest.size();) {
    const Character next =
        from == Side::left ? character_at(rest, passed) : character_before(rest, rest.size() - passed);
    if (is_space(next.code)) return ByteRange{next.begin, next.end};
    passed += next.end - next.begin;
  }
  return std::nullopt;
}

std::string_view entity_for(char byte) {
  switch (byte) {
    case '&':
      return "&amp;";
    case '<':
      return "&lt;";
    case '>':
      return "&gt;";
    case '"':
      return "&#34;";
    default:
      return "&#39;";
  }
}

}  // namespace

size_t find_first(std::string_view bytes, std::string_view needle, size_t from) {
  if (from > bytes.size() || needle.size() > bytes.size() - from) return kNotFound;
  if (needle.empty()) return from;
  // Unlike string_view::find, glibc's memmem takes linear time on any input.
  const auto* found = static_cast<const char*>(memmem(&bytes[from], bytes.size() - from, needle.data(), needle.size()));
  Budget::spend_on_bytes((found != nullptr ? found - bytes.data() : bytes.size()) - from + needle.size());
  return found != nullptr ? found - bytes.data() : kNotFound;
}

size_t find_last(std::string_view bytes, std::string_view needle) {
  if (needle.size() > bytes.size()) return kNotFound;
  for (size_t at = bytes.size() - needle.size() + 1; at-- > 0;) {
    Budget::spend_on_bytes(needle.size());
    if (bytes.substr(at).starts_with(needle)) return at;
  }
  return kNotFound;
}

ByteRange strip_range(std::string_view bytes, Side side, std::optional<std::string_view> unwanted) {
  const auto should_strip = [&](Character character) {
    Budget::spend();
    if (!unwanted) return is_space(character.code);
    return find_first(*unwanted, bytes.substr(character.begin, character.end - character.begin)) != kNotFound;
  };
  ByteRange kept{0, bytes.size()};
  while (side != Side::right && kept.begin < kept.end && should_strip(character_at(bytes, kept.begin))) {
    kept.begin = character_at(bytes, kept.begin).end;
  }
  while (side != Side::left && kept.begin < kept.end && should_strip(character_before(bytes, kept.end))) {
    kept.end = std::max(kept.begin, character_before(bytes, kept.end).begin);
  }
  return kept;
}

List split(const Text& text, std::optional<std::string_view> separator, int64_t max_splits, Side from) {
  if (separator && separator->empty()) fail("a string cannot be split at an empty separator");
  List pieces;
  ByteRange rest{0, text.size()};
  const auto rest_bytes = [&] { return text.bytes().substr(rest.begin, rest.end - rest.begin); };
  for (int64_t splits = 0;; ++splits) {
    if (!separator) {
      const ByteRange kept = strip_range(rest_bytes(), from);
      rest = {rest.begin + kept.begin, rest.begin + kept.end};
      if (rest.begin == rest.end) break;
    }
    const std::optional<ByteRange> gap =
        splits == max_splits ? std::nullopt : find_separator(rest_bytes(), separator, from);
    if (!gap) {
      pieces.push(Value(text.part(rest)));
      break;
    }
    const ByteRange before{rest.begin, rest.begin + gap->begin};
    const ByteRange after{rest.begin + gap->end, rest.end};
    pieces.push(Value(text.part(from == Side::left ? before : after)));
    rest = from == Side::left ? after : before;
  }
  if (from == Side::right) std::ranges::reverse(pieces.writable());
  return pieces;
}

List split_lines(const Text& text, bool keep_ends) {
  List lines;
  size_t begin = 0;
  for_each_character(text.bytes(), [&](Character character) {
    if (character.begin < begin || !is_line_break(character.code)) return;
    const size_t end = text.bytes().substr(character.begin).starts_with("\r\n") ? character.end + 1 : character.end;
    lines.push(Value(text.part({begin, keep_ends ? end : character.begin})));
    begin = end;
  });
  if (begin < text.size()) lines.push(Value(text.part({begin, text.size()})));
  return lines;
}

Text replaced(const Text& text, std::string_view old, const Text& replacement, int64_t most) {
  Text result;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != most; ++count) {
    const size_t at = find_first(text.bytes(), old, from);
    if (at == kNotFound) break;
    result.append(text, {copied, at});
    result.append(replacement);
    from = copied = at + old.size();
    if (old.empty()) from = at < text.size() ? character_at(text.bytes(), at).end : kNotFound;
  }
  result.append(text, {copied, text.size()});
  return result;
}

Text padded(const Text& text, int64_t width, Side side, std::string_view fill) {
  if (count_characters(fill) != 1) fail("the filling should be one character");
  const auto length = static_cast<int64_t>(count_characters(text.bytes()));
  const int64_t missing = std::max(width, length) - length;
  int64_t left = side == Side::left ? missing : 0;
  if (side == Side::both) left = missing / 2 + (missing & width & 1);
  Text result;
  result.append_repeated(fill, left);
  result.append(text);
  result.append_repeated(fill, missing - left);
  return result;
}

Text html_escaped(const Text& text) {
  Text result;
  size_t copied = 0;
  for (size_t at = 0; (at = text.bytes().find_first_of("&<>\"'", copied)) != kNotFound; copied = at + 1) {
    result.append(text, {copied, at});
    result.append(entity_for(text.bytes()[at]), text.origin_at(at));
  }
  result.append(text, {copied, text.size()});
  return result;
}

}  // namespace samovar::jinja
