// The MoE router: which experts each token goes to, and with which gate weights. Each pair of a token and one of its
// active experts is a routed row. Routed rows are sorted by expert, so each expert is one matmul without padding.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/plan.h"

namespace samovar::cpu {

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

struct ExpertChoice {
  uint32_t expert = 0;
  float gate_weight = 0;
  uint32_t routed_row = 0;
};

// Top-k routing for one token. Fills `chosen` in descending order of selection score. If any router logit is NaN, so
// are all gate weights. `bias` may be null.
void route_top_k(std::span<const float> logits, const ops::Router& router, const float* bias,
                 std::span<ExpertChoice> chosen);

// The routing of one MoE layer for all tokens of a step.
class MoeRouting {
 public:
  MoeRouting(size_t row_limit, size_t max_experts, size_t max_active);

  std::span<ExpertChoice> choices(size_t row, size_t top_k) { return {&choices_[row * top_k], top_k}; }

  // Assigns a routed row to each choice of these rows.
  void sort_by_expert(std::span<const uint32_t> rows, size_t top_k);

  // The number of routed rows, the step's row that one of them comes from, and an expert's routed rows.
  size_t size() const { return starts_.back(); }
  size_t source(size_t routed_row) const { return sources_[routed_row]; }
  std::span<const uint32_t> rows_of(size_t expert) const {
    return std::span(indices_).subspan(starts_[expert], starts_[expert + 1] - starts_[expert]);
  }

 private:
  std::vector<ExpertChoice> choices_;  // [row][active expert]
  std::vector<uint32_t> starts_;       // [expert]: its first routed row; and then their count
  std::vector<uint32_t> sources_;      // [routed row]: the step's row
  std::vector<uint32_t> indices_;      // 0, 1, 2, ...
};

}  // namespace samovar::cpu
