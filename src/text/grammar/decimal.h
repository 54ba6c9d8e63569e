// Exact decimal numbers of any size, for a JSON schema's bounds and multipleOf.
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
  std::string digits;  // without leading or trailing zeros, and so empty for 0
  int64_t order = 0;

  static Decimal parse(std::string_view text);  // in JSON's notation
  static Decimal exact(const Json& number);     // the exact value: the double 0.1 has 55 digits
  static Decimal shortest(const Json& number);  // the fewest digits that read back as the same double

  bool is_positive() const { return !is_negative && !digits.empty(); }
  int64_t last_place() const { return order - std::ssize(digits); }  // the last digit's power of ten
  double nearest_double() const;

  Decimal operator-() const { return {is_positive(), digits, order}; }
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;
};

// The value of multipleOf: units * 10^place.
struct Divisor {
  uint64_t units = 1;
  int64_t place = 0;

  // Both return nullopt if `units` would not fit in 64 bits. `number` must be positive.
  static std::optional<Divisor> of(const Decimal& number);
  std::optional<Divisor> common_multiple(const Divisor& other) const;

  Divisor for_integers() const;  // the smallest multiple that is an integer
  bool divides(const Decimal& number) const;

  // Given an integer's remainder modulo `units`, these return its remainder after one more digit, or after `zeros`
  // zeros, are appended to it.
  uint64_t remainder_with_digit(uint64_t remainder, int digit) const;
  uint64_t remainder_with_zeros(uint64_t remainder, int64_t zeros) const;

  // The nearest multiple above or below `number`, which must not be negative. With `is_exclusive`, a number that is
  // already a multiple moves to the next one.
  Decimal round_up(const Decimal& number, bool is_exclusive) const;
  Decimal round_down(const Decimal& number, bool is_exclusive) const;
};

// Like Json::is_number(), but also true for integers beyond 64 bits.
bool is_any_number(const Json& value);

}  // namespace samovar
