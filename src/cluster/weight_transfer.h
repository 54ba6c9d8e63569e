// How a rank without a copy of the model gets its weights. Rank 0 sends the hash of each bundle, the rank answers which
// of them its weight store lacks, and rank 0 sends those.
#pragma once

#include "base/thread_team.h"
#include "cluster/bundles.h"
#include "cluster/piece.h"
#include "cluster/weight_store.h"

namespace samovar::cluster {

// Call on rank 0, with the ranks that lack the model. `copied` is called, on any of the team's threads, with the bytes
// of the tensors that have been read.
void supply_weights(std::span<const Piece> pieces, std::span<const size_t> ranks, Link& link, ThreadTeam& team,
                    const BytesSink& copied);

// The receiving end. The constructor points the plan's weights into files that this object keeps mapped.
class SuppliedWeights {
 public:
  SuppliedWeights(Plan& plan, const WeightStoreOptions& options, Link& link);

  void release(Bytes data) const;  // lets the system drop these mapped bytes from memory
  bool have_lost_bytes() const;    // whether a read has found a part of a file gone

 private:
  std::vector<std::unique_ptr<MappedFile>> files_;
  std::deque<Tensor> tensors_;
};

}  // namespace samovar::cluster
