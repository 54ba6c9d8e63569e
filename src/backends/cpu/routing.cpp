#include "backends/cpu/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace samovar::cpu {

void choose_experts(std::span<const float> scores, const ops::Router& router, const float* bias,
                    std::span<Choice> chosen) {
  // Until all are chosen, a share holds what its expert is ranked by.
  size_t count = 0;
  for (uint32_t expert = 0; expert < scores.size(); ++expert) {
    const float merit = bias != nullptr ? sigmoid(scores[expert]) + bias[expert] : scores[expert];
    size_t place = count;
    count = std::min(count + 1, chosen.size());
    for (; place > 0 && merit > chosen[place - 1].share; --place) {
      if (place < count) chosen[place] = chosen[place - 1];
    }
    if (place < count) chosen[place] = {expert, merit};
  }

  const float largest = scores[chosen.front().expert];
  const auto gate_weight_of = [&](float score) {
    return router.by_sigmoid ? sigmoid(score) : std::exp(score - largest);
  };
  float total = 1e-20F;
  for (Choice& choice : chosen) total += choice.share = gate_weight_of(scores[choice.expert]);
  if (!router.renormalizes) {
    total =
        router.by_sigmoid ? 1 : std::transform_reduce(scores.begin(), scores.end(), 0.F, std::plus(), gate_weight_of);
  }
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) total = NAN;
  for (Choice& choice : chosen) choice.share = choice.share / total * router.factor;
}

Routing::Routing(size_t row_limit, size_t most_experts, size_t most_active)
    : choices_(row_limit * most_active),
      starts_(most_experts + 1),
      sources_(choices_.size()),
      numbers_(choices_.size()) {
  std::iota(numbers_.begin(), numbers_.end(), 0);
}

// A counting sort. Filling each expert's rows from their end turns the ends into starts.
void Routing::group(std::span<const uint32_t> rows, size_t active) {
  std::ranges::fill(starts_, 0);
  for (const uint32_t row : rows) {
    for (const Choice& choice : choices(row, active)) ++starts_[choice.expert];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (const uint32_t row : rows) {
    for (Choice& choice : choices(row, active)) sources_[choice.routed_row = --starts_[choice.expert]] = row;
  }
}

}  // namespace samovar::cpu
