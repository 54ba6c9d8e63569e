// Activation functions. In decode, gemv.comp applies them, and in prefill pointwise.comp does, with the same bits.

// The CDF of the standard normal distribution, within 1e-7: formula 7.1.26 of Abramowitz and Stegun.
precise float normal_cdf(float x) {
  const float z = abs(x) * sqrt(0.5);
  const float t = 1 / (1 + 0.3275911 * z);
  const float sum = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  const float tail = 0.5 * t * sum * exp(-z * z);
  return x > 0 ? 1 - tail : tail;
}

// min(x, limit), except that a NaN in x is kept.
float at_most(float x, float limit) { return x > limit ? limit : x; }

precise float activate(uint activation, float limit, float x) {
  switch (activation) {
    case kSilu:
      return x * sigmoid(x);
    case kGelu:
      return x * normal_cdf(x);
    case kGeluTanh:
      return x * sigmoid(1.5957691216 * (x + 0.044715 * x * x * x));
    case kReluSquared:
      return x < 0 ? 0 : x * x;
    case kSigmoid:
      return sigmoid(x);
    case kSoftCap:
      return 2 * limit * sigmoid(2 * x / limit) - limit;
    case kClampedSwiglu:
      return at_most(x, limit) * sigmoid(1.702 * at_most(x, limit));
  }
  return x;
}

// The last step of a gated linear unit such as SwiGLU: the activated gate times the up projection.
float gated(uint activation, float limit, float activated, float multiplier) {
  const float clamped = 1 - at_most(-at_most(multiplier, limit), limit);
  precise float result = activated * (activation == kClampedSwiglu ? clamped : multiplier);
  return result;
}
