#include "text/grammar/number_range.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace samovar {
namespace {

int64_t power_of_ten(size_t exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

// Numbers with a fixed count of decimals. Each is handled as the integer that its digits spell.
class FixedPoint {
 public:
  FixedPoint(Grammar& grammar, size_t decimals)
      : grammar_(grammar), decimals_(decimals), digit_(grammar.byte('0', '9')), point_(grammar.text(".")) {}

  void add(const NumberRange& range, std::vector<RuleId>& options) {
    const int64_t largest = power_of_ten(decimals_ == 0 ? 18 : 15) - 1;
    const NumberRange from{.at_least = range.at_least, .above = range.above};
    const NumberRange up_to{.at_most = range.at_most, .below = range.below};
    const int64_t lowest = first_where(largest, [&](int64_t digits) { return from.holds(value_of(digits)); });
    const int64_t highest = first_where(largest, [&](int64_t digits) { return !up_to.holds(value_of(digits)); }) - 1;
    if (lowest > highest) return;
    if (highest >= 0) options.push_back(magnitudes(std::max<int64_t>(lowest, 0), highest));
    if (lowest < 0) {
      options.push_back(grammar_.sequence({grammar_.text("-"), magnitudes(std::max<int64_t>(-highest, 1), -lowest)}));
    }
  }

 private:
  // As a JSON parser reads it: a fraction is rounded to a double.
  long double value_of(int64_t digits) const {
    if (decimals_ == 0) return static_cast<long double>(digits);
    return static_cast<double>(digits) / static_cast<double>(power_of_ten(decimals_));
  }

  template <class Test>
  static int64_t first_where(int64_t largest, Test passes) {
    int64_t low = -largest;
    for (int64_t high = largest + 1; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      passes(middle) ? high = middle : low = middle + 1;
    }
    return low;
  }

  RuleId magnitudes(int64_t lowest, int64_t highest) {
    std::vector<RuleId> lengths;
    for (size_t length = decimals_ + 1; lowest <= highest; ++length) {
      const int64_t last = std::min(highest, power_of_ten(length) - 1);
      if (last < lowest) continue;
      lengths.push_back(between(fmt::format("{:0{}}", lowest, length), fmt::format("{:0{}}", last, length)));
      lowest = last + 1;
    }
    return grammar_.choice(std::move(lengths));
  }

  RuleId any_digits(size_t length) {
    const auto exactly = [&](size_t count) {
      return grammar_.repeat(digit_, {static_cast<uint32_t>(count), static_cast<uint32_t>(count)});
    };
    if (decimals_ == 0 || length < decimals_) return exactly(length);
    return grammar_.sequence({exactly(length - decimals_), point_, exactly(decimals_)});
  }

  // The last digits of a number. Both bounds have the same length.
  RuleId between(const std::string& low, const std::string& high) {
    const std::string zeros(low.size(), '0');
    const std::string nines(low.size(), '9');
    if (low == zeros && high == nines) return any_digits(low.size());

    std::vector<RuleId> options;
    const auto add_option = [&](int first, int last, const std::string& from, const std::string& to) {
      if (first > last) return;
      options.push_back(grammar_.sequence({grammar_.byte(first, last), between(from.substr(1), to.substr(1))}));
    };
    if (low[0] == high[0]) {
      add_option(low[0], low[0], low, high);
    } else {
      const int low_is_cut = low.ends_with(zeros.substr(1)) ? 0 : 1;
      const int high_is_cut = high.ends_with(nines.substr(1)) ? 0 : 1;
      add_option(low[0], low[0] + low_is_cut - 1, low, nines);
      add_option(low[0] + low_is_cut, high[0] - high_is_cut, zeros, nines);
      add_option(high[0] - high_is_cut + 1, high[0], zeros, high);
    }
    const RuleId digits = grammar_.choice(std::move(options));
    return low.size() == decimals_ ? grammar_.sequence({point_, digits}) : digits;
  }

  Grammar& grammar_;
  size_t decimals_;
  RuleId digit_;
  RuleId point_;
};

}  // namespace

RuleId add_number_range(Grammar& grammar, const NumberRange& range, size_t most_decimals) {
  std::vector<RuleId> options;
  for (size_t decimals = 0; decimals <= most_decimals; ++decimals) FixedPoint(grammar, decimals).add(range, options);
  return grammar.choice(std::move(options));
}

}  // namespace samovar
