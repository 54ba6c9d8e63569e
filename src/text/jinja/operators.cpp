#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "base/error.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace samovar::jinja {
namespace {

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

std::partial_ordering compare(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_integer() && right.is_integer()) return left.as_integer() <=> right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() <=> right.as_real();
  if (left.is_string() && right.is_string()) {
    Budget::spend_on_bytes(std::min(left.bytes().size(), right.bytes().size()));
    return left.bytes() <=> right.bytes();
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) {
    fail("{} cannot be compared with {}", left.describe(), right.describe());
  }
  const List& first = left.items();
  const List& second = right.items();
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    if (!equal(first[i], second[i])) return compare(first[i], second[i]);
  }
  return first.size() <=> second.size();
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_string()) return find_first(whole.bytes(), part.bytes()) != kNotFound;
  if (whole.is(Kind::dict)) return whole.dict().find(part) != nullptr;
  const Value visited = whole.to_sequence();
  const List& items = visited.items();
  return std::any_of(items.begin(), items.end(), [&](const Value& item) { return equal(item, part); });
}

void refuse_overflow(bool overflowed) {
  if (overflowed) fail("an integer grows beyond 64 bits");
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) refuse_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) refuse_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

int64_t integer_arithmetic(Operator operation, int64_t left, int64_t right) {
  int64_t result = 0;
  if (operation == Operator::add) {
    refuse_overflow(__builtin_add_overflow(left, right, &result));
  } else if (operation == Operator::subtract) {
    refuse_overflow(__builtin_sub_overflow(left, right, &result));
  } else if (operation == Operator::multiply) {
    refuse_overflow(__builtin_mul_overflow(left, right, &result));
  } else if (operation == Operator::power) {
    result = integer_power(left, right);
  } else if (right == -1) {  // INT64_MIN / -1 would trap
    result = operation == Operator::modulo ? 0 : integer_arithmetic(Operator::subtract, 0, left);
  } else {
    // C++ rounds the quotient toward zero, and Python toward negative infinity.
    const bool round_down = left % right != 0 && (left < 0) != (right < 0);
    result =
        operation == Operator::modulo ? left % right + (round_down ? right : 0) : left / right - (round_down ? 1 : 0);
  }
  return result;
}

double float_arithmetic(Operator operation, double left, double right) {
  if (operation == Operator::add) return left + right;
  if (operation == Operator::subtract) return left - right;
  if (operation == Operator::multiply) return left * right;
  if (operation == Operator::divide) return left / right;
  if (operation == Operator::power) {
    const double result = std::pow(left, right);
    if (!std::isfinite(result)) fail("a power has no finite value");
    return result;
  }
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  return operation == Operator::modulo ? std::copysign(remainder, right) : std::round((left - remainder) / right);
}

Value number_arithmetic(Operator operation, const Value& left, const Value& right) {
  const double first = left.as_real();
  const double second = right.as_real();
  const bool divides = operation >= Operator::divide && operation <= Operator::modulo;
  if (divides && second == 0) fail("a number is divided by zero");
  const bool fractional = operation == Operator::divide || (operation == Operator::power && second < 0);
  if (fractional || !left.is_integer() || !right.is_integer())
    return Value::real(float_arithmetic(operation, first, second));
  return Value::integer(integer_arithmetic(operation, left.as_integer(), right.as_integer()));
}

Value add(Value left, const Value& right) {
  if (left.is_number() && right.is_number()) return number_arithmetic(Operator::add, left, right);
  if (left.is_string() && right.is_string()) {
    if (left.is(Kind::string) && right.is(Kind::markup)) left = Value(html_escaped(left.text()), Kind::markup);
    if (left.kind() == right.kind()) {
      left.extend(right.text());
    } else {
      left.extend(html_escaped(right.text()));
    }
  } else if (is_list_or_tuple(left) && left.kind() == right.kind()) {
    left.extend(right.items());
  } else {
    fail("{} cannot be added to {}", right.describe(), left.describe());
  }
  return left;
}

Value concatenate(Value left, const Value& right) {
  if (!left.is(Kind::string)) left = Value(to_string(left).text().copy());
  left.extend(to_string(right).text());
  return left;
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return number_arithmetic(Operator::multiply, left, right);
  const Value& unit = left.is_number() ? right : left;
  if (!unit.is_string() && !is_list_or_tuple(unit)) unit.fail_expected("something to multiply");
  const int64_t count = (left.is_number() ? left : right).as_integer();
  if (!unit.is_truthy()) return unit;
  Value result = unit.is_string() ? Value(Text(), unit.kind()) : Value(List(), unit.kind());
  for (int64_t i = 0; i < count; ++i) result = add(std::move(result), unit);
  return result;
}

}  // namespace

Value apply_operator(Operator operation, Value left, const Value& right) {
  switch (operation) {
    case Operator::add:
      return add(std::move(left), right);
    case Operator::concatenate:
      return concatenate(std::move(left), right);
    case Operator::multiply:
      return multiply(left, right);
    case Operator::modulo:
      return left.is_string() ? Value(format_with_percent(left.text(), right))
                              : number_arithmetic(operation, left, right);
    case Operator::equal:
      return Value::boolean(equal(left, right));
    case Operator::not_equal:
      return Value::boolean(!equal(left, right));
    case Operator::less:
      return Value::boolean(less(left, right));
    case Operator::less_or_equal:
      return Value::boolean(std::is_lteq(compare(left, right)));
    case Operator::greater:
      return Value::boolean(std::is_gt(compare(left, right)));
    case Operator::greater_or_equal:
      return Value::boolean(std::is_gteq(compare(left, right)));
    case Operator::in:
      return Value::boolean(contains(right, left));
    case Operator::not_in:
      return Value::boolean(!contains(right, left));
    default:
      return number_arithmetic(operation, left, right);
  }
}

bool less(const Value& left, const Value& right) { return std::is_lt(compare(left, right)); }

}  // namespace samovar::jinja
