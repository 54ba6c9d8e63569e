#include "backends/cpu/moe_routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace samovar::cpu {

void route_top_k(std::span<const float> logits, const ops::Router& router, const float* bias,
                 std::span<ExpertChoice> chosen) {
  // An insertion sort of the top k. Until it ends, `gate_weight` holds the selection score.
  size_t count = 0;
  for (uint32_t expert = 0; expert < logits.size(); ++expert) {
    const float selection_score = bias != nullptr ? sigmoid(logits[expert]) + bias[expert] : logits[expert];
    size_t place = count;
    count = std::min(count + 1, chosen.size());
    for (; place > 0 && selection_score > chosen[place - 1].gate_weight; --place) {
      if (place < count) chosen[place] = chosen[place - 1];
    }
    if (place < count) chosen[place] = {expert, selection_score};
  }

  const float largest = logits[chosen.front().expert];
  const auto gate_weight_of = [&](float logit) {
    return router.by_sigmoid ? sigmoid(logit) : std::exp(logit - largest);
  };
  float total = 1e-20F;
  for (ExpertChoice& choice : chosen) {
    choice.gate_weight = gate_weight_of(logits[choice.expert]);
    total += choice.gate_weight;
  }
  if (!router.renormalizes) {
    total =
        router.by_sigmoid ? 1 : std::transform_reduce(logits.begin(), logits.end(), 0.F, std::plus(), gate_weight_of);
  }
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); })) total = NAN;
  for (ExpertChoice& choice : chosen) choice.gate_weight = choice.gate_weight / total * router.factor;
}

MoeRouting::MoeRouting(size_t row_limit, size_t max_experts, size_t max_active)
    : choices_(row_limit * max_active), starts_(max_experts + 1), sources_(choices_.size()), indices_(choices_.size()) {
  std::iota(indices_.begin(), indices_.end(), 0);
}

// A counting sort. starts_ first holds the end of each expert's range; filling the range backwards leaves its start.
void MoeRouting::sort_by_expert(std::span<const uint32_t> rows, size_t top_k) {
  std::ranges::fill(starts_, 0);
  for (const uint32_t row : rows) {
    for (const ExpertChoice& choice : choices(row, top_k)) ++starts_[choice.expert];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (const uint32_t row : rows) {
    for (ExpertChoice& choice : choices(row, top_k)) {
      choice.routed_row = --starts_[choice.expert];
      sources_[choice.routed_row] = row;
    }
  }
}

}  // namespace samovar::cpu
