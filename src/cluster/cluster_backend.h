// All ranks as one back end. Rank 0 tells the others of each step and each page, and gathers their logits. A page's
// bytes are those of each rank in turn.
#pragma once

#include <memory>

#include "cluster/piece_runner.h"

namespace samovar::cluster {

struct ClusterShape {
  size_t output_width;
  size_t most_outputs;
  size_t most_chunks;
};

// On rank 0. It returns once all the others follow.
std::unique_ptr<Backend> lead_steps(std::unique_ptr<PieceRunner> own, const ClusterShape& shape, Link& link);

// On the others. It returns when rank 0's back end ends.
void follow_steps(PieceRunner& own, Link& link, const std::function<bool()>& weights_have_changed);

}  // namespace samovar::cluster
