// Reads a JSON number byte by byte, and rejects a byte as soon as no allowed number can begin that way. A number is
// allowed if it lies in a range and, with multipleOf, is a multiple of a divisor.
//
// Grammar rules cannot do that: whether 0.00025e4 is below 3 depends on its zeros and its exponent together. A state
// therefore counts digits. Of the digits themselves it keeps only how they compare with the bounds and their remainder
// modulo the divisor, so that the vocabulary's many digit tokens lead to few states.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "text/grammar/number_range.h"

namespace samovar {

struct NumberState {
  enum class Phase : uint8_t { start, sign, whole, point, fraction, exponent_mark, exponent_sign, exponent };

  Phase phase = Phase::start;
  bool is_negative = false;
  bool exponent_is_negative = false;
  // How the significant digits compare with as many leading digits of each bound: -1, 0 or 1.
  int8_t against_lowest = 0;
  int8_t against_highest = 0;
  int32_t significant = 0;     // the number of digits, from the first that is not 0
  int32_t trailing_zeros = 0;  // among the significant digits; counted only with a divisor
  int32_t order = 0;           // as in Decimal::order, before the exponent is applied
  int32_t exponent = 0;
  int32_t exponent_digits = 0;
  uint64_t remainder = 0;  // of the significant digits without trailing zeros, modulo Divisor::units

  auto operator<=>(const NumberState&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

class NumberAutomaton {
 public:
  // Parsers read a number that has only digits as an exact integer, and round one with a point or an exponent to a
  // double. The two forms therefore have different bounds.
  enum class Form { integer, floating };

  static constexpr std::string_view kAlphabet = "+-.0123456789Ee";

  NumberAutomaton(Form form, const NumberRange& range, const std::optional<Divisor>& divisor);

  bool is_empty() const { return !has_zero_ && !magnitudes_[0] && !magnitudes_[1]; }
  size_t bytes() const;  // memory held

  // The state after `byte`, or nullopt if no allowed number continues that way.
  std::optional<NumberState> advance(NumberState state, char byte) const;
  bool accepts(const NumberState& state) const;

 private:
  // The range of absolute values for one sign. Both bounds are inclusive, and are multiples of the divisor.
  struct Magnitudes {
    Decimal lowest;
    Decimal highest;
  };

  // Whether the significant digits so far are all of them, or more may follow.
  enum class Digits { complete, prefix };

  std::optional<Magnitudes> positive_part(const NumberRange& range) const;

  bool read_mantissa_digit(NumberState& state, int digit) const;
  void add_significant(NumberState& state, int digit) const;
  bool can_end_without_exponent(const NumberState& state) const;
  bool can_end_with_exponent(const NumberState& state) const;
  bool exponent_can_end(const NumberState& state) const;

  bool fits_some_order(const NumberState& state, Digits digits, int64_t from, int64_t to) const;
  bool fits_order(const NumberState& state, Digits digits, int64_t order) const;
  bool reaches_multiple(const NumberState& state, Digits digits, int64_t order) const;

  Form form_;
  std::optional<Divisor> divisor_;
  bool has_zero_;
  std::array<std::optional<Magnitudes>, 2> magnitudes_;  // indexed by is_negative
};

}  // namespace samovar
