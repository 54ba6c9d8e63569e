// Activations, MoE routing, convolution and recurrence for one token, in double precision.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace samovar::reference {

using Vector = std::vector<double>;

// The values of a weight that has one column. Without a weight, `size` copies of `otherwise`.
Vector values_of(const Plan& plan, std::optional<WeightId> weight, size_t size = 0, double otherwise = 0);

double activate(Activation activation, double x, double limit = 1);
double activate(const ops::Linear& linear, double x, double multiplier);

// Each expert's gate weight, from the router's logits. It is 0 for the experts that are not active.
Vector gate_weights_of(const Plan& plan, const ops::Router& router, const Vector& scores);

// Updates the state of a Convolve or Recur op with one token's inputs, and returns the op's result for that token. An
// empty state stands for zeros.
Vector advance(const Plan& plan, const Op& op, const std::vector<Vector>& inputs, Vector& state);

}  // namespace samovar::reference
