// What the ops with the most mathematics compute for one token, in double precision.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace samovar::reference {

using Vector = std::vector<double>;

// Of a weight of one column. Without a weight, `size` times `otherwise`.
Vector values_of(const Plan& plan, std::optional<WeightId> weight, size_t size = 0, double otherwise = 0);

double activate(Activation activation, double x, double limit = 1);
double activate(const ops::Linear& linear, double x, double multiplier);

// 0 for the experts that are not active.
Vector shares_of_experts(const Plan& plan, const ops::Router& router, const Vector& scores);

// Takes one token's inputs into the state of an op that keeps one, and returns the result. A new state is empty.
Vector advance(const Plan& plan, const Op& op, const std::vector<Vector>& inputs, Vector& state);

}  // namespace samovar::reference
