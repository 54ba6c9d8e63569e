#include "text/jinja/formatting.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/characters.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace samovar::jinja {
namespace {

constexpr int64_t kMaxDecimals = 100;

// A parsed format specification, from either kind of format string. A char is 0 if that part was not given.
struct FormatSpec {
  std::string_view fill = " ";
  char align = 0;  // '<', '>', '^', or '=' to fill after the sign
  char sign = 0;
  int64_t width = 0;
  bool thousands = false;
  std::optional<int64_t> precision;
  char type = 0;
};

// If `rest` starts with one of `wanted`, removes and returns that character. Otherwise returns 0.
char take_one_of(std::string_view& rest, std::string_view wanted) {
  if (rest.empty() || wanted.find(rest[0]) == kNotFound) return 0;
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

int64_t take_number(std::string_view& rest) {
  int64_t number = 0;
  while (const char digit = take_one_of(rest, "0123456789"))
    number = std::min<int64_t>(number * 10 + digit - '0', kGiB);
  return number;
}

std::string digits_of(const Value& value, const FormatSpec& spec) {
  if (std::string_view("dxXob").find(spec.type) != kNotFound || (spec.type == 0 && value.is_integer())) {
    if (spec.precision) fail("a precision for an integer is not supported");
    return fmt::format(fmt::runtime(std::string("{:") + (spec.type != 0 ? spec.type : 'd') + '}'), value.as_integer());
  }
  if (spec.type == 0 && !spec.precision) return std::string(to_string(value).bytes());
  if (spec.type == 0) fail("a precision without a type is not supported for numbers");
  const int64_t precision = spec.precision.value_or(6);
  if (precision > kMaxDecimals) fail("a precision above {} is not supported", kMaxDecimals);
  if (spec.type == '%') return fmt::format("{:.{}f}%", value.as_real() * 100, precision);
  return fmt::format(fmt::runtime(std::string("{:.{}") + spec.type + '}'), value.as_real(), precision);
}

void print_number(const Value& value, const FormatSpec& spec, Text& sign, Text& body) {
  std::string digits = digits_of(value, spec);
  if (digits.starts_with('-')) {
    sign.append("-");
    digits.erase(0, 1);
  } else if (spec.sign == '+' || spec.sign == ' ') {
    sign.append(std::string_view(&spec.sign, 1));
  }
  if (spec.thousands) {
    for (size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size()); at > 3; at -= 3) {
      digits.insert(at - 3, 1, ',');
    }
  }
  body.append(digits);
}

void print_field(const Value& value, const FormatSpec& spec, Text& out) {
  const bool numeric = spec.type != 's' && (spec.type != 0 || value.is_number());
  Text sign;
  Text body;
  if (numeric) {
    print_number(value, spec, sign, body);
  } else {
    body.append(value.text(), {0, offset_of_character(value.bytes(), spec.precision.value_or(kLongestText))});
  }
  const auto length = static_cast<int64_t>(sign.size() + count_characters(body.bytes()));
  const int64_t missing = std::max<int64_t>(spec.width - length, 0);
  const char align = spec.align != 0 ? spec.align : numeric ? '>' : '<';
  const int64_t before = align == '<' ? 0 : align == '^' ? missing / 2 : missing;
  if (align == '=') out.append(sign);
  out.append_repeated(spec.fill, before);
  if (align != '=') out.append(sign);
  out.append(body);
  out.append_repeated(spec.fill, missing - before);
}

Value repr_of(const Value& value) {
  Text text;
  print_repr(value, text);
  return Value(std::move(text));
}

void print_percent_field(std::string_view& rest, Value value, Text& out) {
  FormatSpec spec{.align = '>'};
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0")) {
    if (flag == '-') spec.align = '<';
    if (flag == '0') zeros = true;
    if (flag == '+' || (flag == ' ' && spec.sign == 0)) spec.sign = flag;
  }
  spec.width = take_number(rest);
  if (take_one_of(rest, ".") != 0) spec.precision = take_number(rest);
  spec.type = take_one_of(rest, "srdixXofFeEgG");
  if (spec.type == 0) fail("the % format {} is not supported", quote(rest.substr(0, 1)));
  if (spec.type == 's' || spec.type == 'r') {
    value = spec.type == 's' ? to_string(value) : repr_of(value);
    spec.type = 's';
  } else if (zeros && spec.align == '>') {
    spec.fill = "0";
    spec.align = '=';
  }
  if (spec.type == 'i') spec.type = 'd';
  if (spec.type == 'd' && value.is(Kind::real)) value = Value::integer(truncate_to_integer(value.as_real()));
  print_field(value, spec, out);
}

FormatSpec parse_format_spec(std::string_view specification, const Value& value) {
  FormatSpec spec;
  std::string_view rest = specification;
  const size_t fill_size = character_at(rest, 0).end;
  const bool filled = fill_size < rest.size() && std::string_view("<>^=").find(rest[fill_size]) != kNotFound;
  if (filled) {
    spec.fill = rest.substr(0, fill_size);
    rest.remove_prefix(fill_size);
  }
  spec.align = take_one_of(rest, "<>^=");
  spec.sign = take_one_of(rest, "+- ");
  if (take_one_of(rest, "0") != 0 && !filled) {
    spec.fill = "0";
    if (spec.align == 0 && value.is_number()) spec.align = '=';
  }
  spec.width = take_number(rest);
  spec.thousands = take_one_of(rest, ",") != 0;
  if (take_one_of(rest, ".") != 0) spec.precision = take_number(rest);
  spec.type = take_one_of(rest, "sdxXobfFeEgG%");
  if (!rest.empty()) fail("the format {} is not supported", quote(specification));
  return spec;
}

// Prints one replacement field of str.format. `inside` is the text between its braces.
void print_brace_field(std::string_view inside, const Arguments& arguments, size_t& next_index, Text& out) {
  const std::string_view name = inside.substr(0, inside.find_first_of("!:"));
  std::string_view rest = inside.substr(name.size());
  const char conversion = take_one_of(rest, "!") != 0 ? take_one_of(rest, "sr") : '\0';
  if (name.find_first_of(".[") != kNotFound || (!rest.empty() && take_one_of(rest, ":") == 0)) {
    fail("the format field {} is not supported", quote(inside));
  }
  std::string_view after_digits = name;
  const size_t index = name.empty() ? next_index++ : take_number(after_digits);
  const Value* found = arguments.keywords.find(name);
  if (after_digits.empty() && index < arguments.positional.size()) found = &arguments.positional[index];
  if (found == nullptr) fail("format has no argument for the field {}", quote(inside));
  const Value value = conversion == 'r' ? repr_of(*found) : conversion == 's' ? to_string(*found) : *found;
  if (rest.empty()) return print(value, out);
  print_field(value, parse_format_spec(rest, value), out);
}

}  // namespace

Text format_with_percent(const Text& pattern, const Value& values) {
  const std::span<const Value> positional =
      values.is(Kind::tuple) ? std::span(values.items().begin(), values.items().end()) : std::span(&values, 1);
  size_t used = 0;
  Text out;
  size_t copied = 0;
  for (size_t at = 0; (at = pattern.bytes().find('%', copied)) != kNotFound;) {
    out.append(pattern, {copied, at});
    std::string_view rest = pattern.bytes().substr(at + 1);
    if (take_one_of(rest, "%") != 0) {
      out.append(pattern, {at, at + 1});
    } else if (take_one_of(rest, "(") != 0) {
      const std::string_view key = rest.substr(0, rest.find(')'));
      const Value* value = values.dict().find(key);
      if (value == nullptr || key.size() == rest.size()) fail("% has no value for the field {}", quote(key));
      rest.remove_prefix(key.size() + 1);
      print_percent_field(rest, *value, out);
    } else {
      if (used == positional.size()) fail("% has fewer values than fields");
      print_percent_field(rest, positional[used++], out);
    }
    const size_t end = pattern.size() - rest.size();
    Budget::spend(end - at);
    copied = end;
  }
  const bool may_go_unused = values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::undefined);
  if (used < positional.size() && !may_go_unused) fail("% has more values than fields");
  out.append(pattern, {copied, pattern.size()});
  return out;
}

Text format_with_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.bytes();
  size_t next_index = 0;
  Text out;
  size_t copied = 0;
  for (size_t at = 0; (at = bytes.find_first_of("{}", copied)) != kNotFound;) {
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    out.append(pattern, {copied, doubled ? at + 1 : at});
    const size_t last = doubled ? at + 1 : bytes.find('}', at);
    if (last == kNotFound || last == at) fail("a format string has an unpaired brace");
    Budget::spend(last - at);
    if (!doubled) print_brace_field(bytes.substr(at + 1, last - at - 1), arguments, next_index, out);
    copied = last + 1;
  }
  out.append(pattern, {copied, pattern.size()});
  return out;
}

int64_t truncate_to_integer(double value) {
  if (!(std::abs(value) < 0x1p63)) fail("{} does not fit an integer of 64 bits", value);
  return static_cast<int64_t>(value);
}

}  // namespace samovar::jinja
