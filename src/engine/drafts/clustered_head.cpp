#include "engine/drafts/clustered_head.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace samovar {

ClusteredHead::ClusteredHead(const Plan& plan)
    : clusters_(plan.draft_pass.value().clusters.value()),
      table_(plan[clusters_.table]),
      reader_(table_.columns),
      ranking_(clusters_.count),
      weights_(table_.columns),
      logits_(table_.rows) {}

std::span<const float> ClusteredHead::logits_of(std::span<const float> output) {
  const std::span<const float> input = output.subspan(clusters_.count);
  const auto score_of = [&](size_t cluster) { return std::isnan(output[cluster]) ? -INFINITY : output[cluster]; };
  std::iota(ranking_.begin(), ranking_.end(), 0);
  const std::span<size_t> likeliest = std::span(ranking_).first(clusters_.top_k);
  std::ranges::partial_sort(ranking_, ranking_.begin() + std::ssize(likeliest), std::greater(), score_of);

  std::ranges::fill(logits_, -INFINITY);
  const size_t cluster_size = clusters_.tokens.size() / clusters_.count;
  for (const size_t cluster : likeliest) {
    for (const TokenId token : std::span(clusters_.tokens).subspan(cluster * cluster_size, cluster_size)) {
      reader_.decode(table_, index_of(token), weights_);
      logits_[index_of(token)] = std::transform_reduce(weights_.begin(), weights_.end(), input.begin(), 0.F);
    }
  }
  return logits_;
}

}  // namespace samovar
