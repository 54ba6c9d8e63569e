// The output head of a prediction block that scores only the tokens of its likeliest clusters (see TokenClusters). In
// Gemma 4's assistants that is 4,096 rows of 262,144, which are read straight from the checkpoint.
#pragma once

#include <span>
#include <vector>

#include "plan/plan.h"

namespace samovar {

class ClusteredHead {
 public:
  // The plan must outlive the head, and its draft pass must have clusters.
  explicit ClusteredHead(const Plan& plan);

  // `output` is a row of the draft pass. Tokens that are not scored get -infinity. The logits last until the next call.
  std::span<const float> logits_of(std::span<const float> output);

 private:
  const TokenClusters& clusters_;
  const Weight& table_;
  WeightReader reader_;
  std::vector<size_t> ranking_;  // of the clusters
  std::vector<float> weights_;   // one row of the table
  std::vector<float> logits_;
};

}  // namespace samovar
