// The ranks that a model is spread over, as its options have them.
#pragma once

#include <memory>
#include <string>

#include "cluster/link.h"
#include "cluster/piece.h"

namespace samovar {

struct RankOptions {
  std::shared_ptr<cluster::Link> link;  // null in a single process. It serves one running model at a time.
  cluster::Split split;

  size_t count() const { return link ? link->size() : 1; }
  // An encoder's input cannot be cut into chunks.
  size_t stage_count(const Plan& plan) const {
    return split.mode == cluster::SplitMode::layer && plan.is_causal() ? count() : 1;
  }
  size_t chunk_count(const Plan& plan) const;
};

// To follow a description of the hardware. It differs wherever the bits or the layout of a page do.
std::string describe_split(const Plan& plan, const RankOptions& ranks);

}  // namespace samovar
