// The built-in filters for strings and numbers; list_filters.cpp has those for sequences. `tojson` follows the version
// in transformers, which unlike jinja2's does not escape HTML.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "text/jinja/builtin.h"
#include "text/jinja/characters.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace samovar::jinja {
namespace {

Value or_default(const Call& call) {
  const bool missing = call.self.is(Kind::undefined) || (call.flag("boolean") && !call.self.is_truthy());
  if (!missing) return call.self;
  const Value* fallback = call.find("default_value");
  return fallback != nullptr ? *fallback : Value::string("");
}

Value string(const Call& call) { return to_string(call.self); }

// Converts the value to a string, and calls the string method that has the filter's name.
Value as_method(const Call& call) {
  const Value self = to_string(call.self);
  return (*find_method(self, call.builtin.name))(self, call.arguments);
}

Value trim(const Call& call) {
  const Value self = to_string(call.self);
  return Value(self.text().part(strip_range(self.bytes(), Side::both, call.bytes("chars"))), self.kind());
}

Value title(const Call& call) { return Value(with_casing(to_string(call.self).text(), Casing::title_words)); }

Value center(const Call& call) {
  return Value(padded(to_string(call.self).text(), call.integer("width", 80), Side::both));
}

Value replace(const Call& call) {
  return Value(replaced(to_string(call.self).text(), to_string(call.required("old")).bytes(),
                        to_string(call.required("new")).text(), call.integer("count", -1)));
}

Value safe(const Call& call) { return Value(to_string(call.self).text().copy(), Kind::markup); }

Value escape(const Call& call) {
  return call.self.is(Kind::markup) ? call.self : Value(html_escaped(to_string(call.self).text()), Kind::markup);
}

Value format(const Call& call) {
  const Arguments& arguments = call.arguments;
  if (!arguments.positional.empty() && !arguments.keywords.empty())
    fail("format takes values or named values, not both");
  Value values(List(), Kind::tuple);
  values.extend(arguments.positional);
  if (!arguments.keywords.empty()) {
    Dict named;
    for (const Dict::Entry& entry : arguments.keywords) named.set(entry.key, entry.value);
    values = Value(std::move(named));
  }
  return Value(format_with_percent(to_string(call.self).text(), values));
}

// `width` is either the indentation string itself or a number of spaces.
Text indentation(const Value& width) {
  if (width.is_string()) return width.text().copy();
  Text spaces;
  spaces.append_repeated(" ", std::max<int64_t>(width.as_integer(), 0));
  return spaces;
}

Value indent(const Call& call) {
  const Text margin = call.find_not_none("width") != nullptr ? indentation(call.required("width")) : Text("    ");
  Text whole = call.self.text().copy();
  whole.append("\n");
  const List lines = split_lines(whole, /*keep_ends=*/false);
  Text result;
  for (const Value& line : lines) {
    const bool first = &line == lines.begin();
    if (!first) result.append("\n");
    if (first ? call.flag("first") : line.is_truthy() || call.flag("blank")) result.append(margin);
    result.append(line.text());
  }
  return Value(std::move(result), call.self.kind());
}

Value truncate(const Call& call) {
  const Value end = call.find_not_none("end") != nullptr ? call.required("end") : Value::string("...");
  const auto end_length = static_cast<int64_t>(end.length());
  const int64_t length = call.integer("length", 255);
  const int64_t leeway = call.integer("leeway", 5);
  if (length < end_length || leeway < 0) fail("truncate needs room for its ending, and a leeway of at least 0");
  if (static_cast<int64_t>(call.self.length()) - leeway <= length) return call.self;
  size_t cut = offset_of_character(call.self.bytes(), length - end_length);
  if (!call.flag("killwords")) cut = std::min(cut, find_last(call.self.bytes().substr(0, cut), " "));
  Text result = call.self.text().part({0, cut});
  result.append(end.text());
  return Value(std::move(result));
}

Value count_words(const Call& call) {
  int64_t count = 0;
  bool in_word = false;
  for_each_character(to_string(call.self).bytes(), [&](Character character) {
    const bool was_in_word = std::exchange(in_word, character.code == '_' || is_letter_or_number(character.code));
    if (in_word && !was_in_word) ++count;
  });
  return Value::integer(count);
}

Value json(const Call& call) {
  JsonStyle style{.ensure_ascii = call.flag("ensure_ascii"), .sort_keys = call.flag("sort_keys")};
  if (const Value* width = call.find_not_none("indent")) style.indent = indentation(*width);
  if (const Value* separators = call.find_not_none("separators")) {
    const Value both = separators->to_sequence();
    if (both.items().size() != 2) fail("tojson needs two separators");
    style.after_item = both.items()[0].text().copy();
    style.after_key = both.items()[1].text().copy();
  } else {
    style.after_item = Text(style.indent ? "," : ", ");
    style.after_key = Text(": ");
  }
  return Value(to_json(call.self, style));
}

// Removes the surrounding white space and the underscores between digits, which Python's int() and float() allow.
std::string clean_number(std::string_view bytes) {
  Budget::spend(bytes.size());
  const ByteRange range = strip_range(bytes, Side::both);
  std::string bare;
  for (size_t at = range.begin; at < range.end; ++at) {
    const bool between_digits =
        at > range.begin && at + 1 < range.end && is_digit(bytes[at - 1]) && is_digit(bytes[at + 1]);
    if (bytes[at] != '_' || !between_digits) bare += bytes[at];
  }
  return bare;
}

std::optional<double> read_real(const Value& value) {
  if (value.is_number() || value.is(Kind::undefined)) return value.as_real();
  if (!value.is_string()) return std::nullopt;
  const std::string bare = clean_number(value.bytes());
  char* end = nullptr;
  const double number = std::strtod(bare.c_str(), &end);
  const bool whole = !bare.empty() && end == bare.data() + bare.size() && bare.find_first_of("xX(") == kNotFound;
  return whole ? std::optional(number) : std::nullopt;
}

Value to_real(const Call& call) {
  if (const std::optional<double> number = read_real(call.self)) return Value::real(*number);
  return call.find("default") != nullptr ? call.required("default") : Value::real(0);
}

Value to_integer(const Call& call) {
  if (call.self.is_integer()) return Value::integer(call.self.as_integer());
  const int64_t base = call.integer("base", 10);
  if (base < 2 || base > 36) fail("int supports the bases 2 to 36");
  if (call.self.is_string()) {
    std::string bare = clean_number(call.self.bytes());
    if (bare.starts_with(base == 16 ? "0x" : base == 8 ? "0o" : "0b") && (base == 16 || base == 8 || base == 2)) {
      bare.erase(0, 2);
    }
    int64_t number = 0;
    const std::from_chars_result read = std::from_chars(bare.data(), bare.data() + bare.size(), number, base);
    if (read.ec == std::errc() && read.ptr == bare.data() + bare.size()) return Value::integer(number);
  }
  const std::optional<double> number = read_real(call.self);
  if (number && std::isfinite(*number)) return Value::integer(truncate_to_integer(*number));
  return call.find("default") != nullptr ? call.required("default") : Value::integer(0);
}

Value absolute(const Call& call) {
  if (!call.self.is_integer()) return Value::real(std::abs(call.self.as_real()));
  return apply_operator(Operator::multiply, call.self, Value::integer(call.self.as_integer() < 0 ? -1 : 1));
}

Value round(const Call& call) {
  const int64_t precision = std::clamp<int64_t>(call.integer("precision", 0), -300, 300);
  const std::string_view method = call.bytes("method").value_or("common");
  const double number = call.self.as_real();
  const double scale = std::pow(10.0, static_cast<double>(precision));
  if (method == "ceil") return Value::real(std::ceil(number * scale) / scale + 0.0);
  if (method == "floor") return Value::real(std::floor(number * scale) / scale);
  if (method != "common") fail("round knows the methods common, ceil and floor");
  if (precision >= 0) {
    // Formatting to decimal rounds the exact value once, as Python does. Scaling first would round twice.
    if (call.self.is_integer()) return Value::integer(call.self.as_integer());
    return Value::real(std::strtod(fmt::format("{:.{}f}", number, precision).c_str(), nullptr));
  }
  const double unit = std::pow(10.0, static_cast<double>(-precision));
  const double rounded = std::nearbyint(number / unit) * unit;
  return call.self.is_integer() ? Value::integer(truncate_to_integer(rounded)) : Value::real(rounded);
}

constexpr Builtin kFilters[] = {
    {"default", or_default, {"default_value", "boolean"}},
    {"d", or_default, {"default_value", "boolean"}},
    {"string", string},
    {"tojson", json, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", trim, {"chars"}},
    {"lower", as_method},
    {"upper", as_method},
    {"capitalize", as_method},
    {"title", title},
    {"center", center, {"width"}},
    {"replace", replace, {"old", "new", "count"}},
    {"safe", safe},
    {"escape", escape},
    {"e", escape},
    {"format", format, {kAnyArguments}},
    {"indent", indent, {"width", "first", "blank"}},
    {"truncate", truncate, {"length", "killwords", "end", "leeway"}},
    {"wordcount", count_words},
    {"float", to_real, {"default"}},
    {"int", to_integer, {"default", "base"}},
    {"abs", absolute},
    {"round", round, {"precision", "method"}},
};

}  // namespace

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_in(kFilters, name);
  return filter != nullptr ? filter : find_list_filter(name);
}

}  // namespace samovar::jinja
