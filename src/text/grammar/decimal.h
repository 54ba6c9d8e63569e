// Exact decimal numbers of any size, for a schema's bounds and steps.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/json.h"

namespace samovar {

// The number 0.DIGITS * 10^order.
struct Decimal {
  bool is_negative = false;
  std::string digits;  // without zeros at either end, and so empty for 0
  int64_t order = 0;

  static Decimal parse(std::string_view text);  // in JSON's notation
  static Decimal exact(const Json& number);     // the double 0.1 has 55 digits
  static Decimal written(const Json& number);   // in the fewest digits that name it

  bool is_positive() const { return !is_negative && !digits.empty(); }
  int64_t last_place() const { return order - std::ssize(digits); }  // the last digit's power of ten
  double nearest_double() const;

  Decimal operator-() const { return {is_positive(), digits, order}; }
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;
};

// What numbers must be multiples of: units * 10^place.
struct Step {
  uint64_t units = 1;
  int64_t place = 0;

  // Both give nothing if the units outgrow 64 bits. The number must be positive.
  static std::optional<Step> of(const Decimal& number);
  std::optional<Step> common_multiple(const Step& other) const;

  Step for_integers() const;  // the smallest multiple that is an integer
  bool divides(const Decimal& number) const;

  // Of a division by `units`: the remainder of an integer once one more digit, or that many zeros, follow it.
  uint64_t remainder_with_digit(uint64_t remainder, int digit) const;
  uint64_t remainder_with_zeros(uint64_t remainder, int64_t zeros) const;

  // The nearest multiple on that side of a number that is not negative. With `must_move` it is not the number itself.
  Decimal round_up(const Decimal& number, bool must_move) const;
  Decimal round_down(const Decimal& number, bool must_move) const;
};

// Json::is_number() does not count integers beyond 64 bits.
bool is_any_number(const Json& value);

}  // namespace samovar
