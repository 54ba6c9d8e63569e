#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/utf8.h"
#include "text/jinja/characters.h"
#include "text/jinja/strings.h"

namespace samovar::jinja {
namespace {

using Type = Token::Type;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kSymbols[] = {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "~", "<",
                                         ">",  "=",  ".",  ":",  ",",  "|",  "(", ")", "[", "]", "{", "}"};

// Converts \r\n and \r to \n, and drops one trailing newline, as jinja2 does by default.
std::string normalize_newlines(std::string_view source) {
  std::string plain;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) plain += source[at] == '\r' ? '\n' : source[at];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

void check_encoding(std::string_view source) {
  size_t line = 1;
  while (!source.empty()) {
    const Utf8Character next = first_character(source);
    if (next.state != Utf8Character::State::whole || next.code == 0) {
      fail("line {}: the text is not UTF-8; save the template in that encoding", line);
    }
    if (next.code == '\n') ++line;
    source.remove_prefix(next.size);
  }
}

std::string_view without_spaces(std::string_view text, Side side) {
  const ByteRange kept = strip_range(text, side);
  return text.substr(kept.begin, kept.end - kept.begin);
}

bool take(std::string_view& rest, std::string_view wanted) {
  const bool found = rest.starts_with(wanted);
  if (found) rest.remove_prefix(wanted.size());
  return found;
}

bool starts_with_one_of(std::string_view text, std::string_view characters) {
  return !text.empty() && characters.find(text[0]) != kNotFound;
}

// Consumes the escape sequence after a backslash in a string literal, and appends its value by Python's rules.
void take_escape(std::string_view& rest, std::string& out) {
  constexpr std::string_view kEscapeLetters = "\\'\"abfnrtv";
  constexpr std::string_view kEscapeValues = "\\'\"\a\b\f\n\r\t\v";
  if (take(rest, "\n")) return;
  if (take(rest, "N")) fail("the escape \\N is not supported");
  if (starts_with_one_of(rest, kEscapeLetters)) {
    out += kEscapeValues[kEscapeLetters.find(rest[0])];
    rest.remove_prefix(1);
    return;
  }
  const bool octal = starts_with_one_of(rest, "01234567");
  const size_t length = octal ? 3 : take(rest, "x") ? 2 : take(rest, "u") ? 4 : take(rest, "U") ? 8 : 0;
  if (length == 0) {  // Python keeps the backslash of an unknown escape
    out.push_back('\\');
    return;
  }
  uint32_t code = 0;
  const char* limit = rest.data() + std::min(length, rest.size());
  const size_t read = std::from_chars(rest.data(), limit, code, octal ? 8 : 16).ptr - rest.data();
  if (!octal && read < length) fail("an escape in a string needs {} hexadecimal digits", length);
  append_utf8(out, code);
  rest.remove_prefix(read);
}

// If `rest` starts with the tag {% word %}, returns the input from that tag's closing delimiter on.
std::optional<std::string_view> match_bare_tag(std::string_view rest, std::string_view word) {
  if (!take(rest, "{%")) return std::nullopt;
  if (starts_with_one_of(rest, "-+")) rest.remove_prefix(1);
  rest = without_spaces(rest, Side::left);
  if (!take(rest, word)) return std::nullopt;
  rest = without_spaces(rest, Side::left);
  const bool closed = rest.substr(starts_with_one_of(rest, "-+") ? 1 : 0).starts_with("%}");
  return closed ? std::optional(rest) : std::nullopt;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() && {
    try {
      while (!rest_.empty()) read_text_and_tag();
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
    begin_token();
    add(Type::end, "");
    return std::move(tokens_);
  }

 private:
  size_t position() const { return rest_.data() - source_.data(); }

  void begin_token() {
    line_ += std::count(source_.begin() + counted_, source_.begin() + position(), '\n');
    counted_ = position();
  }

  void add(Type type, std::string_view text) { tokens_.push_back({type, line_, std::string(text)}); }

  void read_text_and_tag() {
    size_t length = 0;
    while ((length = rest_.find('{', length)) != kNotFound && !starts_with_one_of(rest_.substr(length + 1), "{%#")) {
      ++length;
    }
    read_text(std::min(length, rest_.size()));
    if (rest_.empty()) return;
    if (const auto closing = match_bare_tag(rest_, "raw")) return read_raw(*closing);
    const char kind = rest_[1];
    rest_.remove_prefix(starts_with_one_of(rest_.substr(2), "-+") ? 3 : 2);
    if (kind == '#') return skip_comment();
    if (kind == '{') return read_tag(Type::open_output, "{{", Type::close_output, "}}");
    read_tag(Type::open_statement, "{%", Type::close_statement, "%}");
  }

  // Emits the `length` bytes of text before a tag or the end of input. Drops the white space that a `-` in the tag's
  // opening delimiter, or lstrip_blocks, removes.
  void read_text(size_t length) {
    std::string_view text = rest_.substr(0, length);
    const std::string_view opening = rest_.substr(length, 3);
    if (opening.ends_with('-')) {
      text = without_spaces(text, Side::right);
    } else if (!opening.empty() && !opening.ends_with('+') && !opening.starts_with("{{")) {
      const size_t last_line = text.rfind('\n') + 1;
      const bool whole_line = last_line > 0 || position() == 0 || source_[position() - 1] == '\n';
      if (whole_line && without_spaces(text.substr(last_line), Side::left).empty()) text = text.substr(0, last_line);
    }
    begin_token();
    if (!text.empty()) add(Type::text, text);
    rest_.remove_prefix(length);
    begin_token();
  }

  // Consumes the closing delimiter if it comes next, and the white space that a `-` in it, or trim_blocks, removes.
  bool take_closing(std::string_view closing) {
    const bool trims = closing != "}}";
    const char sign = starts_with_one_of(rest_, trims ? "-+" : "-") ? rest_[0] : '\0';
    std::string_view after = rest_.substr(sign != 0 ? 1 : 0);
    if (!take(after, closing)) return false;
    rest_ = sign == '-' ? without_spaces(after, Side::left) : after;
    if (sign == 0 && trims) take(rest_, "\n");
    return true;
  }

  void skip_comment() {
    const size_t end = rest_.find("#}");
    if (end == kNotFound) fail("a comment is never closed");
    rest_.remove_prefix(end > 0 && starts_with_one_of(rest_.substr(end - 1), "-+") ? end - 1 : end);
    take_closing("#}");
  }

  void read_raw(std::string_view closing) {
    rest_ = closing;
    if (!take(rest_, "%}")) take_closing("%}");  // trim_blocks does not apply after {% raw %}
    for (size_t at = 0; (at = rest_.find("{%", at)) != kNotFound; ++at) {
      if (const auto end = match_bare_tag(rest_.substr(at), "endraw")) {
        read_text(at);
        rest_ = *end;
        take_closing("%}");
        return;
      }
    }
    fail("'raw' has no 'endraw'");
  }

  void read_tag(Type open, std::string_view opening, Type close, std::string_view closing) {
    const uint32_t first_line = line_;
    add(open, opening);
    // Count braces, so that the first }} in {{ {'a': {}} }} does not close the tag.
    for (int open_braces = 0;;) {
      rest_ = without_spaces(rest_, Side::left);
      if (rest_.empty()) {
        line_ = first_line;
        fail("'{}' has no '{}'", opening, closing);
      }
      begin_token();
      if (open_braces <= 0 && take_closing(closing)) return add(close, closing);
      if (starts_with_one_of(rest_, "{}")) open_braces += rest_[0] == '{' ? 1 : -1;
      read_token();
    }
  }

  void read_token() {
    if (starts_with_one_of(rest_, "'\"")) return read_string();
    if (starts_with_one_of(rest_, kDigits)) return read_number();
    for (const std::string_view symbol : kSymbols) {
      if (take(rest_, symbol)) return add(Type::symbol, symbol);
    }
    size_t length = 0;
    while (length < rest_.size()) {
      const Character next = character_at(rest_, length);
      if (next.code != '_' && !is_letter_or_number(next.code)) break;
      length = next.end;
    }
    if (length == 0) fail("{} has no meaning inside a tag", quote(rest_.substr(0, character_at(rest_, 0).end)));
    add(Type::name, rest_.substr(0, length));
    rest_.remove_prefix(length);
  }

  void read_string() {
    const std::string_view quote_mark = rest_.substr(0, 1);
    rest_.remove_prefix(1);
    std::string content;
    while (!take(rest_, quote_mark)) {
      if (rest_.empty()) fail("a string is never closed");
      const char byte = rest_[0];
      rest_.remove_prefix(1);
      if (byte == '\\') {
        take_escape(rest_, content);
      } else {
        content.push_back(byte);
      }
    }
    add(Type::string, content);
  }

  // If digits follow the first `skipped` characters (a prefix such as "0x", "." or "e-"), moves both to `number`,
  // without underscores, and returns true.
  bool take_digits(size_t skipped, std::string_view digits, std::string& number) {
    if (skipped > rest_.size() || !starts_with_one_of(rest_.substr(skipped), digits)) return false;
    number += rest_.substr(0, skipped);
    rest_.remove_prefix(skipped);
    while (starts_with_one_of(rest_, digits)) {
      number += rest_[0];
      rest_.remove_prefix(rest_.substr(1).starts_with('_') ? 2 : 1);
    }
    return true;
  }

  void read_number() {
    const bool is_index = source_[position() - 1] == '.';  // in rows.0.1, "0.1" is two indices and not a float
    std::string number;
    const bool has_base = rest_[0] == '0' && starts_with_one_of(rest_.substr(1), "xob");
    if (has_base && take_digits(2, "0123456789abcdefABCDEF", number)) return add(Type::integer, number);
    take_digits(0, kDigits, number);
    const size_t whole_digits = number.size();
    if (!is_index && rest_.starts_with('.')) take_digits(1, kDigits, number);
    if (!is_index && starts_with_one_of(rest_, "eE")) {
      take_digits(starts_with_one_of(rest_.substr(1), "-+") ? 2 : 1, kDigits, number);
    }
    add(number.size() > whole_digits ? Type::real : Type::integer, number);
  }

  std::string_view source_;
  std::string_view rest_;
  uint32_t line_ = 1;  // the line number at offset counted_
  size_t counted_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  const std::string plain = normalize_newlines(source);
  check_encoding(plain);
  return Lexer(plain).run();
}

}  // namespace samovar::jinja
