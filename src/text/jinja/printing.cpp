#include "text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/characters.h"
#include "text/jinja/operators.h"

namespace samovar::jinja {
namespace {

// Formats a float as Python's repr does. fmt also writes the shortest digits that round-trip, and uses an exponent
// below 1e-4 and from 1e16 on, but it omits ".0".
std::string real_digits(const Value& value) {
  if (!value.spelling().empty()) return std::string(value.spelling());
  if (std::isnan(value.as_real())) return "nan";
  const std::string digits = fmt::format("{}", value.as_real());
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

// Prints `text` in quotes, and escapes backslashes, the quote mark, \n, \r and \t. For any other character outside
// printable ASCII, `escape` returns the escape sequence, or an empty string to keep the character.
template <class Escape>
void print_quoted(const Text& text, std::string_view quote_mark, Text& out, Escape escape) {
  out.append(quote_mark);
  size_t copied = 0;
  for_each_character(text.bytes(), [&](Character character) {
    const char32_t code = character.code;
    const bool special = code == '\\' || code == static_cast<char32_t>(quote_mark[0]);
    if (code >= ' ' && code < 0x7F && !special) return;
    std::string sequence;
    if (special) {
      sequence = {'\\', static_cast<char>(code)};
    } else if (code == '\n' || code == '\r' || code == '\t') {
      sequence = code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else {
      sequence = escape(static_cast<uint32_t>(code));
    }
    if (sequence.empty()) return;
    out.append(text, {copied, character.begin});
    out.append(sequence, text.origin_at(character.begin));
    copied = character.end;
  });
  out.append(text, {copied, text.size()});
  out.append(quote_mark);
}

class ReprWriter {
 public:
  explicit ReprWriter(Text& out) : out_(out) {}

  void write(const Value& value) {
    // A namespace can contain itself, so the recursion needs a limit.
    const DepthGuard guard(depth_, kDeepestValue + 2, "values");
    switch (value.kind()) {
      case Kind::undefined:
        return out_.append("Undefined");
      case Kind::none:
        return out_.append("None");
      case Kind::boolean:
        return out_.append(value.is_truthy() ? "True" : "False");
      case Kind::integer:
        return out_.append(std::to_string(value.as_integer()));
      case Kind::real:
        return out_.append(real_digits(value));
      case Kind::string:
        return write_string(value.text());
      case Kind::markup:
        out_.append("Markup(");
        write_string(value.text());
        return out_.append(")");
      case Kind::list:
        return write_items("[", value.items(), "]");
      case Kind::tuple:
        return write_items("(", value.items(), value.items().size() == 1 ? ",)" : ")");
      case Kind::dict:
        return write_entries("{", value.dict(), "}");
      case Kind::name_space:
        return write_entries("<Namespace {", value.attributes(), "}>");
      default:
        fail("printing {} is not supported", value.describe());
    }
  }

 private:
  void write_string(const Text& text) {
    const bool double_quotes =
        text.bytes().find('\'') != std::string::npos && text.bytes().find('"') == std::string::npos;
    print_quoted(text, double_quotes ? "\"" : "'", out_, [](uint32_t code) -> std::string {
      if (is_printable(code)) return {};
      if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
      return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    });
  }

  void write_items(std::string_view open, const List& items, std::string_view close) {
    out_.append(open);
    for (const Value& item : items) {
      if (&item != items.begin()) out_.append(", ");
      write(item);
    }
    out_.append(close);
  }

  void write_entries(std::string_view open, const Dict& dict, std::string_view close) {
    out_.append(open);
    for (const Dict::Entry& entry : dict) {
      if (&entry != dict.begin()) out_.append(", ");
      write(entry.key);
      out_.append(": ");
      write(entry.value);
    }
    out_.append(close);
  }

  Text& out_;
  size_t depth_ = 0;
};

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value, size_t level) {
    if (value.is_string()) return write_string(value.text());
    if (value.is(Kind::dict)) return write_object(value.dict(), level);
    if (value.is(Kind::list) || value.is(Kind::tuple)) return write_array(value.items(), level);
    out_.append(scalar(value));
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.is_truthy() ? "true" : "false";
    if (value.is(Kind::integer)) return std::to_string(value.as_integer());
    if (!value.is(Kind::real)) value.fail_expected("something that JSON can hold");
    if (std::isnan(value.as_real())) return "NaN";
    if (std::isinf(value.as_real())) return value.as_real() < 0 ? "-Infinity" : "Infinity";
    return real_digits(value);
  }

  void write_string(const Text& text) {
    print_quoted(text, "\"", out_, [&](uint32_t code) -> std::string {
      if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
      if (code >= ' ' && !style_.ensure_ascii) return {};
      if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
    });
  }

  void break_line(size_t level) {
    if (!style_.indent) return;
    out_.append("\n");
    for (size_t i = 0; i < level; ++i) out_.append(*style_.indent);
  }

  void write_array(const List& items, size_t level) {
    out_.append("[");
    for (const Value& item : items) {
      if (&item != items.begin()) out_.append(style_.after_item);
      break_line(level + 1);
      write(item, level + 1);
    }
    if (!items.empty()) break_line(level);
    out_.append("]");
  }

  void write_object(const Dict& dict, size_t level) {
    std::vector<const Dict::Entry*> entries;
    for (const Dict::Entry& entry : dict) entries.push_back(&entry);
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(), [](auto* a, auto* b) { return less(a->key, b->key); });
    }
    out_.append("{");
    for (const Dict::Entry* entry : entries) {
      if (entry != entries.front()) out_.append(style_.after_item);
      break_line(level + 1);
      if (entry->key.is_string()) {
        write_string(entry->key.text());
      } else {
        write_string(Text(scalar(entry->key)));
      }
      out_.append(style_.after_key);
      write(entry->value, level + 1);
    }
    if (!dict.empty()) break_line(level);
    out_.append("}");
  }

  const JsonStyle& style_;
  Text& out_;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is_string()) return out.append(value.text());
  if (!value.is(Kind::undefined)) print_repr(value, out);
}

void print_repr(const Value& value, Text& out) { ReprWriter(out).write(value); }

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  Text text;
  print(value, text);
  return Value(std::move(text));
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text text;
  JsonWriter(style, text).write(value, 0);
  return text;
}

}  // namespace samovar::jinja
