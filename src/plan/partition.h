// Several sides can run one plan between them: two back ends, and the link to other ranks. Each has some of its ops,
// with their weights and their part of each page, and they take turns. Rows that another side needs pass to it through
// a baton in the host's memory.
#pragma once

#include <vector>

#include "plan/backend.h"

namespace samovar {

enum class Side { cpu, device, link };

// A side for each op. The ops that use a store have the same. Exchanges are the link's, and each is a turn.
using Placement = std::vector<Side>;

struct BoundaryTensor {
  ValueId value;
  size_t offset;  // in each row of the baton
};

struct GraphSplit {
  size_t begin;  // its ops
  size_t end;
  std::vector<BoundaryTensor> inputs;  // must be read before anything is given
  std::vector<BoundaryTensor> outputs;
};

struct Partition {
  std::vector<GraphSplit> splits;
  std::vector<bool> holds_kv_cache;
  size_t staging_width = 0;  // in floats. The baton has a row for each token of a step, in the order of its runs.
  bool gives_logits = false;
};

Partition partition_of(const Plan& plan, const Placement& placement, Side side);
Partition whole_partition(const Plan& plan);
Placement all_on_cpu(const Plan& plan);  // but for the exchanges

// A back end that can run a share. With the whole plan, a step is its one turn.
class PartitionBackend : public Backend {
 public:
  void submit(const StepBatch& batch) final {
    begin(batch);
    if (!batch.runs.empty()) run_split(0, nullptr);
  }

  // If the batch has runs, all turns follow in order, and then wait().
  virtual void begin(const StepBatch& batch) = 0;

  // When it returns, what the turn gives is in the baton.
  virtual void run_split(size_t turn, float* staging) = 0;
};

}  // namespace samovar
