#include "backends/cpu/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace samovar::cpu {

void choose_experts(std::span<const float> scores, bool renormalizes, std::span<Choice> chosen) {
  size_t count = 0;
  for (uint32_t expert = 0; expert < scores.size(); ++expert) {
    size_t place = count;
    count = std::min(count + 1, chosen.size());
    for (; place > 0 && scores[expert] > scores[chosen[place - 1].expert]; --place) {
      if (place < count) chosen[place] = chosen[place - 1];
    }
    if (place < count) chosen[place].expert = expert;
  }

  const float largest = scores[chosen.front().expert];
  float total = 0;
  for (Choice& choice : chosen) total += choice.share = std::exp(scores[choice.expert] - largest);
  if (!renormalizes) {
    total = 0;
    for (const float score : scores) total += std::exp(score - largest);
  }
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) total = NAN;
  for (Choice& choice : chosen) choice.share /= total;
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
