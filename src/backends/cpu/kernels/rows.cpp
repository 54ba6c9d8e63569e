// The matmul's epilogue, the element-wise ops, RMSNorm and LayerNorm, and RoPE.
#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {
namespace {

Floats biased(PanelTotals part, size_t row, size_t lane) {
  const Floats total = load(part.totals + row * kPanelRows + lane);
  return part.bias != nullptr ? total + load(part.bias + lane) : total;
}

// The mean of term(value) over a row, in every lane.
template <class Term>
Floats mean_of(const float* values, size_t size, Term term) {
  Floats sum{};
  size_t i = 0;
  for (; i + kLanes <= size; i += kLanes) sum += term(load(values + i));
  for (; i < size; ++i) sum[0] += term(splat(values[i]))[0];
  return sum_of_lanes(sum) / static_cast<float>(size);
}

}  // namespace

[[gnu::flatten]] void epilogue(PanelTotals main, Activation activation, float limit, PanelTotals multiplier,
                               const PanelOutput& out) {
  for (size_t row = 0; row < out.count; ++row) {
    UNROLLED for (size_t lane = 0; lane < kPanelRows; lane += kLanes) {
      Floats x = biased(main, row, lane);
      if (activation != Activation::none) x = activate(activation, x, limit);
      if (multiplier.totals != nullptr) {
        const Floats y = biased(multiplier, row, lane);
        x *= activation == Activation::clamped_swiglu ? 1 - at_most(-at_most(y, limit), limit) : y;
      }
      store(out.first + out.rows[row] * out.stride + lane, x);
    }
  }
}

void add(const float* left, const float* right, size_t size, float* out) {
  for (size_t i = 0; i < size; i += kLanes) {
    store_up_to(out + i, load_up_to(left + i, size - i) + load_up_to(right + i, size - i), size - i);
  }
}

void add_scaled(const float* values, float scale, size_t size, float* sum) {
  for (size_t i = 0; i < size; i += kLanes) {
    store_up_to(sum + i, multiply_add(load_up_to(values + i, size - i), splat(scale), load_up_to(sum + i, size - i)),
                size - i);
  }
}

void scale(const float* values, float factor, size_t size, float* out) {
  for (size_t i = 0; i < size; i += kLanes) store_up_to(out + i, load_up_to(values + i, size - i) * factor, size - i);
}

[[gnu::flatten]] void gate(const float* gates, Activation activation, const float* values, size_t size, float* out) {
  for (size_t i = 0; i < size; i += kLanes) {
    store_up_to(out + i, activate(activation, load_up_to(gates + i, size - i)) * load_up_to(values + i, size - i),
                size - i);
  }
}

void normalize(const float* values, const NormWeights& weights, float* out) {
  const size_t size = weights.size;
  const Floats mean = weights.centred ? mean_of(values, size, [](Floats x) { return x; }) : Floats{};
  const Floats variance = mean_of(values, size, [mean](Floats x) { return (x - mean) * (x - mean); });
  const float factor = weights.factor / __builtin_sqrtf(variance[0] + weights.epsilon);
  for (size_t i = 0; i < size; i += kLanes) {
    Floats x = (load_up_to(values + i, size - i) - mean) * factor;
    if (weights.gain != nullptr) x *= load_up_to(weights.gain + i, size - i);
    store_up_to(out + i, weights.bias != nullptr ? x + load_up_to(weights.bias + i, size - i) : x, size - i);
  }
}

void rope(const float* head, const float* angles, size_t pairs, float* out) {
  for (size_t i = 0; i < pairs; i += kLanes) {
    const Floats x = load_up_to(head + i, pairs - i);
    const Floats y = load_up_to(head + pairs + i, pairs - i);
    const Floats cosine = load_up_to(angles + i, pairs - i);
    const Floats sine = load_up_to(angles + pairs + i, pairs - i);
    store_up_to(out + i, multiply_add(x, cosine, -(y * sine)), pairs - i);
    store_up_to(out + pairs + i, multiply_add(x, sine, y * cosine), pairs - i);
  }
}

}  // namespace samovar::SAMOVAR_ISA
