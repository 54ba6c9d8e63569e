#include "text/grammar/decimal.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "text/long_integer.h"

namespace samovar {
namespace {

using Wide = __int128;

constexpr size_t kDigitsOf64Bits = 20;

// The integer written in `digits`, times 10^place.
Decimal decimal_from(bool is_negative, std::string_view digits, int64_t place) {
  const size_t first = digits.find_first_not_of('0');
  if (first == std::string_view::npos) return {};
  digits.remove_prefix(first);
  return {is_negative, std::string(digits.substr(0, digits.find_last_not_of('0') + 1)), place + std::ssize(digits)};
}

// The digits of `number` down to 10^place, truncated or padded with zeros.
std::string digits_down_to(const Decimal& number, int64_t place) {
  std::string digits = number.digits;
  digits.resize(std::max<int64_t>(number.order - place, 0), '0');
  return digits;
}

uint64_t remainder_of(std::string_view digits, const Divisor& divisor) {
  uint64_t remainder = 0;
  for (const char digit : digits) remainder = divisor.remainder_with_digit(remainder, digit - '0');
  return remainder;
}

// Adds `carry` to the integer written in `digits`. The sum must not be negative.
std::string digits_plus(std::string digits, Wide carry) {
  digits.insert(0, kDigitsOf64Bits, '0');
  for (auto digit = digits.rbegin(); digit != digits.rend() && carry != 0; ++digit) {
    const Wide sum = carry + (*digit - '0');
    const auto last = static_cast<int>((sum % 10 + 10) % 10);
    *digit = static_cast<char>('0' + last);
    carry = (sum - last) / 10;
  }
  return digits;
}

// The smallest multiple of the divisor that has no digit below 10^place.
Divisor coarsened(Divisor divisor, int64_t place) {
  for (; divisor.place < place && std::gcd(divisor.units, 10U) > 1; ++divisor.place)
    divisor.units /= std::gcd(divisor.units, 10U);
  return {divisor.units, std::max(divisor.place, place)};
}

}  // namespace

bool is_any_number(const Json& value) { return value.is_number() || is_long_integer(value); }

Decimal Decimal::parse(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  if (is_negative) text.remove_prefix(1);
  const size_t exponent = text.find_first_of("eE");
  int64_t place = exponent == std::string_view::npos ? 0 : std::stoll(std::string(text.substr(exponent + 1)));
  std::string digits(text.substr(0, exponent));
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    place -= static_cast<int64_t>(digits.size() - point);
  }
  return decimal_from(is_negative, digits, place);
}

Decimal Decimal::exact(const Json& number) {
  // No double has more than 767 significant digits.
  return number.is_number_float() ? parse(fmt::format("{:.767g}", number.get<double>())) : shortest(number);
}

Decimal Decimal::shortest(const Json& number) {
  return parse(number.is_number_float() ? fmt::format("{}", number.get<double>()) : write_json(number));
}

// The text for strtod has no decimal point, because the character for that depends on the locale.
double Decimal::nearest_double() const {
  return std::strtod(fmt::format("{}0{}e{}", is_negative ? "-" : "", digits, last_place()).c_str(), nullptr);
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (is_negative != other.is_negative) return is_negative ? std::strong_ordering::less : std::strong_ordering::greater;
  const Decimal& left = is_negative ? other : *this;
  const Decimal& right = is_negative ? *this : other;
  if (left.order == right.order || digits.empty() || other.digits.empty()) return left.digits <=> right.digits;
  return left.order <=> right.order;
}

std::optional<Divisor> Divisor::of(const Decimal& number) {
  Divisor divisor{.place = number.last_place()};
  const auto read = std::from_chars(number.digits.data(), number.digits.data() + number.digits.size(), divisor.units);
  return number.is_positive() && read.ec == std::errc() ? std::optional(divisor) : std::nullopt;
}

std::optional<Divisor> Divisor::common_multiple(const Divisor& other) const {
  const Divisor own = coarsened(*this, other.place);
  const Divisor others = coarsened(other, place);
  if (own.units / std::gcd(own.units, others.units) > UINT64_MAX / others.units) return {};
  return Divisor{std::lcm(own.units, others.units), own.place};
}

Divisor Divisor::for_integers() const { return coarsened(*this, 0); }

bool Divisor::divides(const Decimal& number) const {
  if (number.digits.empty()) return true;
  const int64_t zeros = number.last_place() - place;
  return zeros >= 0 && remainder_with_zeros(remainder_of(number.digits, *this), zeros) == 0;
}

uint64_t Divisor::remainder_with_digit(uint64_t remainder, int digit) const {
  return static_cast<uint64_t>((Wide{remainder} * 10 + digit) % units);
}

uint64_t Divisor::remainder_with_zeros(uint64_t remainder, int64_t zeros) const {
  const auto times = [&](unsigned __int128 left, uint64_t right) {
    return static_cast<uint64_t>(left * right % units);
  };
  for (uint64_t power = 10; zeros > 0 && remainder != 0; zeros /= 2) {
    if (zeros % 2 == 1) remainder = times(remainder, power);
    power = times(power, power);
  }
  return remainder;
}

Decimal Divisor::round_up(const Decimal& number, bool is_exclusive) const {
  if (!is_exclusive && divides(number)) return number;
  const std::string digits = digits_down_to(number, place);
  return decimal_from(false, digits_plus(digits, units - remainder_of(digits, *this)), place);
}

Decimal Divisor::round_down(const Decimal& number, bool is_exclusive) const {
  if (number.digits.empty()) return number;
  const std::string digits = digits_down_to(number, place);
  const Wide excess = is_exclusive && divides(number) ? units : remainder_of(digits, *this);
  return decimal_from(false, digits_plus(digits, -excess), place);
}

}  // namespace samovar
