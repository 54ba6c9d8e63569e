// How a rank without the model gets its weights. Rank 0 names each bundle by its hash, and sends those that the rank's
// store lacks.
#pragma once

#include "base/thread_team.h"
#include "cluster/bundles.h"
#include "cluster/piece.h"
#include "cluster/weight_store.h"

namespace samovar::cluster {

// On rank 0. `copied` hears of the tensors' bytes that have been read, from any of the team's threads.
void supply_weights(std::span<const Piece> pieces, std::span<const size_t> ranks, Link& link, ThreadTeam& team,
                    const BytesSink& copied);

// On one of those ranks. The plan's weights are these for as long as it lasts.
class SuppliedWeights {
 public:
  SuppliedWeights(Plan& plan, const WeightStoreOptions& options, Link& link);

  void release(Bytes data) const;
  bool have_lost_bytes() const;

 private:
  std::vector<std::unique_ptr<MappedFile>> files_;
  std::deque<Tensor> tensors_;
};

}  // namespace samovar::cluster
