#include "backends/reference/formulas.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace samovar::reference {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

// The state is the last inputs, oldest first, as [tap count - 1][channel].
Vector convolve(const Plan& plan, const ops::Convolve& op, const Vector& x, Vector& state) {
  const Weight& weight = plan[op.taps];
  state.resize(x.size() * (weight.columns - 1));
  state.insert(state.end(), x.begin(), x.end());
  Vector result = values_of(plan, op.bias, x.size());
  std::vector<float> taps(weight.columns);
  WeightReader reader;
  for (size_t channel = 0; channel < x.size(); ++channel) {
    reader.decode(weight, channel, taps);
    for (size_t tap = 0; tap < taps.size(); ++tap) result[channel] += taps[tap] * state[tap * x.size() + channel];
    result[channel] = activate(Activation::silu, result[channel]);
  }
  state.erase(state.begin(), state.begin() + std::ssize(x));
  return result;
}

// Gated DeltaNet or Mamba-2; see ops::Recur. The state is [head][value_size][key_size].
Vector recur(const Plan& plan, const ops::Recur& op, const std::vector<Vector>& inputs, Vector& state) {
  const Vector step_bias = values_of(plan, op.step_bias);
  const Vector decay = values_of(plan, op.decay);
  const Vector skip = values_of(plan, op.skip, op.head_count);
  Vector result(op.head_count * op.value_size);
  state.resize(result.size() * op.key_size);
  for (size_t out = 0; out < result.size(); ++out) {
    const size_t head = out / op.value_size;
    const double* query = &inputs[0][op.key_head(head) * op.key_size];
    const double* key = &inputs[1][op.key_head(head) * op.key_size];
    const double value = inputs[2][out];
    const double step = softplus(inputs[3][head] + step_bias[head]);
    const double kept = std::exp(step * decay[head]);
    double* column = &state[out * op.key_size];
    double recalled = 0;
    for (size_t i = 0; i < op.key_size; ++i) {
      column[i] *= kept;
      recalled += column[i] * key[i];
    }
    const double written =
        op.rule == ops::Recur::Rule::delta ? (value - recalled) * sigmoid(inputs[4][head]) : value * step;
    for (size_t i = 0; i < op.key_size; ++i) {
      column[i] += key[i] * written;
      result[out] += column[i] * query[i];
    }
    result[out] += skip[head] * value;
  }
  return result;
}

}  // namespace

Vector values_of(const Plan& plan, std::optional<WeightId> weight, size_t size, double otherwise) {
  const std::vector<float> stored = weight ? WeightReader().vector(plan[*weight]) : std::vector<float>();
  return weight ? Vector(stored.begin(), stored.end()) : Vector(size, otherwise);
}

double activate(Activation activation, double x, double limit) {
  switch (activation) {
    case Activation::silu:
      return x * sigmoid(x);
    case Activation::gelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::relu_squared:
      return x < 0 ? 0 : x * x;
    case Activation::sigmoid:
      return sigmoid(x);
    case Activation::soft_cap:
      return limit * std::tanh(x / limit);
    case Activation::clamped_swiglu:
      return std::min(x, limit) * sigmoid(kSwigluSlope * std::min(x, limit));
    case Activation::none:
      break;
  }
  return x;
}

double activate(const ops::Linear& linear, double x, double multiplier) {
  const double limit = linear.limit;
  if (linear.activation == Activation::clamped_swiglu) multiplier = std::clamp(multiplier, -limit, limit) + 1;
  return activate(linear.activation, x, limit) * multiplier;
}

Vector gate_weights_of(const Plan& plan, const ops::Router& router, const Vector& scores) {
  const double largest = std::ranges::max(scores);
  Vector gate_weights(scores.size());
  Vector selection_scores = values_of(plan, router.bias, scores.size());
  for (size_t i = 0; i < scores.size(); ++i) {
    gate_weights[i] = router.by_sigmoid ? sigmoid(scores[i]) : std::exp(scores[i] - largest);
    selection_scores[i] += gate_weights[i];
  }
  double total = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    size_t rank = 0;
    for (size_t j = 0; j < scores.size(); ++j)
      rank += selection_scores[j] > selection_scores[i] || (selection_scores[j] == selection_scores[i] && j < i);
    if (rank < router.top_k || !router.renormalizes) total += gate_weights[i];
    if (rank >= router.top_k) gate_weights[i] = 0;
  }
  if (router.by_sigmoid) total = router.renormalizes ? total + 1e-20 : 1;
  for (double& gate_weight : gate_weights) gate_weight *= router.factor / total;
  return gate_weights;
}

Vector advance(const Plan& plan, const Op& op, const std::vector<Vector>& inputs, Vector& state) {
  if (std::holds_alternative<ops::Delay>(op.kind)) {
    state.resize(op.width);
    return std::exchange(state, inputs.front());
  }
  if (const auto* convolution = std::get_if<ops::Convolve>(&op.kind))
    return convolve(plan, *convolution, inputs.front(), state);
  return recur(plan, std::get<ops::Recur>(op.kind), inputs, state);
}

}  // namespace samovar::reference
