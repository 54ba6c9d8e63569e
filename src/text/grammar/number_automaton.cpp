#include "text/grammar/number_automaton.h"

#include <algorithm>

namespace samovar {
namespace {

using Phase = NumberState::Phase;

constexpr int64_t kInfiniteOrder = INT32_MAX;
constexpr int64_t kLowestOrder = -999;  // far below the smallest double
constexpr int32_t kMaxExponentDigits = 4;

// A model could write digits for ever where an exponent may still bring the number into range, or where they are zeros
// below the divisor's last place. After this many it must write something else. A double needs 17 digits.
constexpr int32_t kMaxIdleDigits = 24;

int8_t compare_digit(int digit, const Decimal& bound, size_t index) {
  const int own = index < bound.digits.size() ? bound.digits[index] - '0' : 0;
  return static_cast<int8_t>(std::clamp(digit - own, -1, 1));
}

int32_t mantissa_length(const NumberState& state) { return state.significant + std::max(1 - state.order, 0); }

}  // namespace

NumberAutomaton::NumberAutomaton(Form form, const NumberRange& range, const std::optional<Divisor>& divisor)
    : form_(form),
      divisor_(form == Form::integer ? divisor.value_or(Divisor{}).for_integers() : divisor),
      has_zero_(range.contains({})) {
  if (const std::optional<NumberRange> texts = form == Form::integer ? range : range.for_doubles()) {
    magnitudes_ = {positive_part(*texts), positive_part(texts->negated())};
  }
}

// Exclusive bounds need handling only with a divisor. Without one, `range` comes from for_doubles(), and is inclusive.
std::optional<NumberAutomaton::Magnitudes> NumberAutomaton::positive_part(const NumberRange& range) const {
  if (range.upper && !range.upper->value.is_positive()) return {};
  Magnitudes part{{.digits = "1", .order = kLowestOrder}, {.digits = "1", .order = kInfiniteOrder}};
  const bool has_lower = range.lower && range.lower->value.is_positive();
  if (has_lower) part.lowest = range.lower->value;
  if (range.upper) part.highest = range.upper->value;
  if (divisor_) part.lowest = divisor_->round_up(part.lowest, has_lower && range.lower->is_exclusive);
  if (divisor_ && range.upper) part.highest = divisor_->round_down(part.highest, range.upper->is_exclusive);
  return part.lowest <= part.highest ? std::optional(std::move(part)) : std::nullopt;
}

size_t NumberAutomaton::bytes() const {
  size_t total = sizeof(*this);
  for (const std::optional<Magnitudes>& part : magnitudes_) {
    if (part) total += part->lowest.digits.capacity() + part->highest.digits.capacity();
  }
  return total;
}

std::optional<NumberState> NumberAutomaton::advance(NumberState state, char byte) const {
  const Phase before = state.phase;
  const bool is_digit = byte >= '0' && byte <= '9';
  bool can_end = false;
  if (is_digit && before < Phase::exponent_mark) {
    can_end = read_mantissa_digit(state, byte - '0');
  } else if (is_digit && state.exponent_digits < kMaxExponentDigits) {
    state.phase = Phase::exponent;
    state.exponent = 10 * state.exponent + (byte - '0');
    ++state.exponent_digits;
    can_end = exponent_can_end(state);
  } else if (byte == '-' && before == Phase::start) {
    state = {.phase = Phase::sign, .is_negative = true};
    can_end = has_zero_ || magnitudes_[1];
  } else if (form_ == Form::integer) {
    return {};
  } else if (byte == '.' && before == Phase::whole) {
    state.phase = Phase::point;
    can_end = can_end_without_exponent(state) || can_end_with_exponent(state);
  } else if ((byte == 'e' || byte == 'E') && (before == Phase::whole || before == Phase::fraction)) {
    state.phase = Phase::exponent_mark;
    can_end = exponent_can_end(state);
  } else if ((byte == '+' || byte == '-') && before == Phase::exponent_mark) {
    state.phase = Phase::exponent_sign;
    state.exponent_is_negative = byte == '-';
    can_end = exponent_can_end(state);
  }
  return can_end ? std::optional(state) : std::nullopt;
}

bool NumberAutomaton::accepts(const NumberState& state) const {
  const bool has_ended = form_ == Form::integer ? state.phase == Phase::whole
                                                : state.phase == Phase::fraction || state.phase == Phase::exponent;
  if (!has_ended) return false;
  if (state.significant == 0) return has_zero_;
  const int64_t order = state.order + (state.exponent_is_negative ? -state.exponent : state.exponent);
  return fits_some_order(state, Digits::complete, order, order);
}

// Returns whether the text can still be completed to an allowed number.
bool NumberAutomaton::read_mantissa_digit(NumberState& state, int digit) const {
  if (state.phase == Phase::whole && state.significant == 0) return false;  // JSON has no leading zeros
  const NumberState before = state;
  state.phase = state.phase <= Phase::whole ? Phase::whole : Phase::fraction;
  if (digit != 0 || state.significant > 0) {
    if (!magnitudes_[state.is_negative]) return false;
    add_significant(state, digit);
    if (state.phase == Phase::whole) ++state.order;
  } else if (state.phase == Phase::fraction) {
    --state.order;
  }
  if (can_end_without_exponent(state)) {
    return !divisor_ || state.order - state.significant >= std::min<int64_t>(divisor_->place, 0) - kMaxIdleDigits;
  }
  const bool is_long = mantissa_length(before) >= kMaxIdleDigits && before.phase != Phase::point;
  if (is_long && (state.significant == 0 || advance(before, 'e'))) return false;
  return can_end_with_exponent(state);
}

void NumberAutomaton::add_significant(NumberState& state, int digit) const {
  const auto& [lowest, highest] = *magnitudes_[state.is_negative];
  if (state.against_lowest == 0) state.against_lowest = compare_digit(digit, lowest, state.significant);
  if (state.against_highest == 0) state.against_highest = compare_digit(digit, highest, state.significant);
  ++state.significant;
  if (!divisor_) return;
  if (digit == 0) {
    ++state.trailing_zeros;
  } else {
    const uint64_t shifted = divisor_->remainder_with_zeros(state.remainder, state.trailing_zeros);
    state.remainder = divisor_->remainder_with_digit(shifted, digit);
    state.trailing_zeros = 0;
  }
}

// Whether more digits alone, or none, can complete an allowed number.
bool NumberAutomaton::can_end_without_exponent(const NumberState& state) const {
  if (state.significant > 0) {
    return fits_some_order(state, Digits::prefix, state.order,
                           state.phase == Phase::whole ? kInfiniteOrder : state.order);
  }
  const std::optional<Magnitudes>& part = magnitudes_[state.is_negative];
  return has_zero_ || (part && part->lowest.order <= state.order);
}

// With a divisor, only scientific notation (one digit before the point) may rely on its exponent. Otherwise a model
// that wants 19.99 for an integer would be led on to 19.99e2, and one that wants 150 for an integer up to 100 would be
// led on to 150e-1.
bool NumberAutomaton::can_end_with_exponent(const NumberState& state) const {
  if (form_ == Form::integer || (divisor_ && state.order != 1)) return false;
  if (state.significant == 0) return magnitudes_[state.is_negative].has_value();
  return fits_some_order(state, Digits::prefix, -kInfiniteOrder, kInfiniteOrder);
}

bool NumberAutomaton::exponent_can_end(const NumberState& state) const {
  if (state.significant == 0) return has_zero_;
  const bool may_rise = !state.exponent_is_negative;
  const bool may_fall = state.exponent_is_negative || state.phase == Phase::exponent_mark;
  int64_t least = state.exponent;
  int64_t most = state.exponent;
  for (int32_t length = state.exponent_digits; length <= kMaxExponentDigits; ++length) {
    if (may_rise && fits_some_order(state, Digits::complete, state.order + least, state.order + most)) return true;
    if (may_fall && fits_some_order(state, Digits::complete, state.order - most, state.order - least)) return true;
    least *= 10;
    most = 10 * most + 9;
  }
  return false;
}

// Whether the digits fit any order of magnitude in [from, to]. Ten times an allowed number is also allowed unless it
// exceeds the upper bound, so only the two highest orders need checking.
bool NumberAutomaton::fits_some_order(const NumberState& state, Digits digits, int64_t from, int64_t to) const {
  to = std::min(to, magnitudes_[state.is_negative]->highest.order);
  return (to >= from && fits_order(state, digits, to)) || (to > from && fits_order(state, digits, to - 1));
}

// Whether the significant digits give an allowed number of this order, which must not exceed the upper bound's order.
bool NumberAutomaton::fits_order(const NumberState& state, Digits digits, int64_t order) const {
  const auto& [lowest, highest] = *magnitudes_[state.is_negative];
  if (order < lowest.order || (order == lowest.order && state.against_lowest < 0)) return false;
  if (order == highest.order && state.against_highest > 0) return false;
  if (order == lowest.order && state.against_lowest == 0) {
    return digits == Digits::prefix || state.significant >= std::ssize(lowest.digits);
  }
  // The upper bound is a multiple, so the first multiple that begins with these digits cannot exceed it.
  return !divisor_ || reaches_multiple(state, digits, order);
}

bool NumberAutomaton::reaches_multiple(const NumberState& state, Digits digits, int64_t order) const {
  // The decimal places between the last digit read and the divisor's last place.
  const int64_t open_places = order - state.significant - divisor_->place;
  if (open_places + state.trailing_zeros < 0) return false;
  const uint64_t remainder = divisor_->remainder_with_zeros(state.remainder, open_places + state.trailing_zeros);
  if (remainder == 0) return true;
  uint64_t gap = divisor_->units - remainder;  // to the next multiple; must fit in the open places
  for (int64_t place = 0; digits == Digits::prefix && place < open_places && gap > 0; ++place) gap /= 10;
  return gap == 0;
}

}  // namespace samovar
