// Which experts each row of a step goes to. Each such pair is a routed row, and an expert's routed rows lie together.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/plan.h"

namespace samovar::cpu {

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

struct Choice {
  uint32_t expert = 0;
  float share = 0;
  uint32_t routed_row = 0;
};

// Fills `chosen`, from the best expert down. If a score is no number, neither are the shares. `bias` may be null.
void choose_experts(std::span<const float> scores, const ops::Router& router, const float* bias,
                    std::span<Choice> chosen);

class Routing {
 public:
  Routing(size_t row_limit, size_t most_experts, size_t most_active);

  std::span<Choice> choices(size_t row, size_t active) { return {&choices_[row * active], active}; }

  // Gives each choice of these rows its routed row.
  void group(std::span<const uint32_t> rows, size_t active);

  size_t size() const { return starts_.back(); }
  size_t source(size_t routed_row) const { return sources_[routed_row]; }
  std::span<const uint32_t> rows_of(size_t expert) const {
    return std::span(numbers_).subspan(starts_[expert], starts_[expert + 1] - starts_[expert]);
  }

 private:
  std::vector<Choice> choices_;
  std::vector<uint32_t> starts_;  // of each expert's routed rows, and their end
  std::vector<uint32_t> sources_;
  std::vector<uint32_t> numbers_;  // 0, 1, 2, ...
};

}  // namespace samovar::cpu
