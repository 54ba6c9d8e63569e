// The activation functions, on vectors. Each propagates NaN.
#pragma once

#include <numbers>

#include "backends/cpu/kernels/vectors.h"

namespace samovar::SAMOVAR_ISA {

// x * sigmoid(y)
inline Floats times_sigmoid(Floats x, Floats y) {
  const Floats exponent = y * -std::numbers::log2e_v<float>;
  return exponent > 64.F ? Floats{} : x / (1 + fast_exp2(exponent));
}

inline Floats at_most(Floats x, float limit) { return x > limit ? splat(limit) : x; }

// The standard normal CDF, within 1e-7: formula 7.1.26 of Abramowitz and Stegun.
inline Floats normal_cdf(Floats x) {
  const auto z = Floats(magnitude_bits(x)) * (1 / std::numbers::sqrt2_v<float>);
  const Floats t = 1 / multiply_add(z, splat(0.3275911F), splat(1));
  Floats sum = multiply_add(t, splat(1.061405429F), splat(-1.453152027F));
  sum = multiply_add(t, sum, splat(1.421413741F));
  sum = multiply_add(t, sum, splat(-0.284496736F));
  sum = multiply_add(t, sum, splat(0.254829592F));
  const Floats tail = 0.5F * t * sum * fast_exp2(z * z * -std::numbers::log2e_v<float>);
  return x > 0.F ? 1 - tail : tail;
}

inline Floats activate(Activation activation, Floats x, float limit = 1) {
  constexpr float kGelu = 1.5957691216F;  // 2 * sqrt(2 / pi)
  switch (activation) {
    case Activation::silu:
      return times_sigmoid(x, x);
    case Activation::gelu:
      return x * normal_cdf(x);
    case Activation::gelu_tanh:
      return times_sigmoid(x, x * multiply_add(x * x, splat(kGelu * 0.044715F), splat(kGelu)));
    case Activation::relu_squared:
      return x < 0.F ? Floats{} : x * x;
    case Activation::sigmoid:
      return times_sigmoid(splat(1), x);
    case Activation::soft_cap:
      return times_sigmoid(splat(2 * limit), x * (2 / limit)) - limit;
    case Activation::clamped_swiglu:
      return times_sigmoid(at_most(x, limit), at_most(x, limit) * kSwigluSlope);
    case Activation::none:
      break;
  }
  return x;
}

}  // namespace samovar::SAMOVAR_ISA
