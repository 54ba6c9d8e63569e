// Reads a JSON number byte by byte, and refuses a byte as soon as no number of a range can begin that way.
//
// Rules cannot do that: whether 0.00025e4 is below 3 depends on its zeros and its exponent together. A state therefore
// counts digits. It keeps no more of them than how they compare with the bounds and what remainder they leave, so that
// the many tokens of digits lead to few states.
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
  int8_t against_lowest = 0;  // the sign of the significant digits' difference from as many of a bound's
  int8_t against_highest = 0;
  int32_t significant = 0;     // digits, from the first that is not 0
  int32_t trailing_zeros = 0;  // among those, if there is a step
  int32_t order = 0;           // as Decimal has it, before the exponent applies
  int32_t exponent = 0;
  int32_t exponent_digits = 0;
  uint64_t remainder = 0;  // that the significant digits leave, without the trailing zeros

  auto operator<=>(const NumberState&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

class NumberAutomaton {
 public:
  // Parsers read a number of digits alone as an exact integer. They round one with a point or an exponent to a double.
  enum class Form { integer, floating };

  static constexpr std::string_view kAlphabet = "+-.0123456789Ee";

  NumberAutomaton(Form form, const NumberRange& range, const std::optional<Step>& step);

  bool is_empty() const { return !has_zero_ && !magnitudes_[0] && !magnitudes_[1]; }
  size_t bytes() const;  // of memory that it holds

  std::optional<NumberState> after(NumberState state, char byte) const;
  bool accepts(const NumberState& state) const;

 private:
  // Of the numbers of one sign. Both ends are allowed themselves, and so are multiples of the step.
  struct Magnitudes {
    Decimal lowest;
    Decimal highest;
  };

  enum class Digits { as_they_are, may_go_on };

  std::optional<Magnitudes> positive_part(const NumberRange& range) const;

  bool read_mantissa_digit(NumberState& state, int digit) const;
  void add_significant(NumberState& state, int digit) const;
  bool can_end_plainly(const NumberState& state) const;
  bool can_end_by_exponent(const NumberState& state) const;
  bool exponent_can_end(const NumberState& state) const;

  bool fits_some_order(const NumberState& state, Digits digits, int64_t from, int64_t to) const;
  bool fits_order(const NumberState& state, Digits digits, int64_t order) const;
  bool reaches_multiple(const NumberState& state, Digits digits, int64_t order) const;

  Form form_;
  std::optional<Step> step_;
  bool has_zero_;
  std::array<std::optional<Magnitudes>, 2> magnitudes_;  // of the positive numbers, and of the negative
};

}  // namespace samovar
