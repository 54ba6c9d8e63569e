#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace samovar {
namespace {

constexpr uint16_t kSign = 0x8000;

struct Half {
  const char* name;
  int fraction_bits;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  uint16_t infinity() const { return 0x7FFF >> fraction_bits << fraction_bits; }

  // IEEE 754's definition. Infinity counts as the next power of two, as it does in rounding.
  double magnitude(uint16_t bits) const {
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias()) : std::ldexp(1 + fraction, exponent - bias());
  }
};

std::ostream& operator<<(std::ostream& stream, const Half& half) { return stream << half.name; }

class Halves : public testing::TestWithParam<Half> {};

TEST_P(Halves, EveryValueWidensExactlyAndComesBack) {
  const Half& half = GetParam();
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const auto positive = static_cast<uint16_t>(bits & ~kSign);
    const float value = half.widen(bits);
    ASSERT_EQ(std::signbit(value), bits != positive) << bits;
    if (positive > half.infinity()) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(half.widen(half.narrow(value)))) << bits;
      continue;
    }
    ASSERT_EQ(std::abs(value), positive == half.infinity() ? HUGE_VAL : half.magnitude(positive)) << bits;
    ASSERT_EQ(half.narrow(value), bits);
  }
}

TEST_P(Halves, NarrowingRoundsToNearestAndTiesToEven) {
  const Half& half = GetParam();
  for (uint16_t below = 0; below < half.infinity(); ++below) {
    const auto midpoint = static_cast<float>((half.magnitude(below) + half.magnitude(below + 1)) / 2);
    for (const float sign : {1.0F, -1.0F}) {
      const int nearer_zero = sign < 0 ? below | kSign : below;
      ASSERT_EQ(half.narrow(sign * std::nextafter(midpoint, 0.0F)), nearer_zero);
      ASSERT_EQ(half.narrow(sign * midpoint), nearer_zero + below % 2);
      ASSERT_EQ(half.narrow(sign * std::nextafter(midpoint, HUGE_VALF)), nearer_zero + 1);
    }
  }
}

TEST_P(Halves, OverflowUnderflowAndNanNarrowCorrectly) {
  const Half& half = GetParam();
  EXPECT_EQ(half.narrow(std::numeric_limits<float>::max()), half.infinity());
  EXPECT_EQ(half.narrow(-std::numeric_limits<float>::denorm_min()), kSign);
  for (const uint32_t nan : {0x7F800001U, 0x7FFFFFFFU, 0xFF800001U, 0xFFFFFFFFU}) {
    EXPECT_GT(half.narrow(std::bit_cast<float>(nan)) & ~kSign, half.infinity()) << nan;
  }
}

INSTANTIATE_TEST_SUITE_P(, Halves,
                         testing::Values(Half{"f16", 10, from_f16, to_f16}, Half{"bf16", 7, from_bf16, to_bf16}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace samovar
