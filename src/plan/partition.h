// Partitions a plan among sides: the CPU, each device, and the link to other ranks. Each side has some of the ops, with
// their weights and their part of each page. A graph split is a stretch of one pass on one side, and the splits
// run one after another. Values that cross to another side pass through a staging buffer in host memory.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/backend.h"

namespace samovar {

// `device` is the first device. Further ones have the values after it.
enum class Side : uint32_t { cpu, link, device };

constexpr Side device_side(size_t index) { return static_cast<Side>(static_cast<size_t>(Side::device) + index); }

// The side of each op. All ops that use one KV cache are on the same side. Exchange ops are on Side::link, where each
// is a graph split of its own.
using Placement = std::vector<Side>;

// A value that one side computes and another side reads.
struct BoundaryTensor {
  ValueId value;
  size_t offset;  // in floats, within each row of the staging buffer
};

struct GraphSplit {
  size_t begin;  // the ops [begin, end)
  size_t end;
  Pass pass = Pass::model;
  std::vector<BoundaryTensor> inputs;  // read all before writing an output, which may reuse their place
  std::vector<BoundaryTensor> outputs;
};

// One side's part of a plan.
struct Partition {
  std::vector<GraphSplit> splits;
  std::vector<bool> holds_kv_cache;  // by KvCacheId
  size_t staging_width = 0;          // the staging buffer is [token of the step][staging_width] floats
  bool gives_logits = false;
};

Partition partition_of(const Plan& plan, const Placement& placement, Side side);
Partition whole_partition(const Plan& plan);
Placement all_on_cpu(const Plan& plan);  // except for the Exchange ops

// A back end that can run one partition. If that is the whole plan, it has one graph split for each pass, which
// submit() runs.
class PartitionBackend : public Backend {
 public:
  void submit(const StepBatch& batch) final {
    begin(batch);
    if (!batch.runs.empty()) run_split(index_of(pass_of(batch)), nullptr);
  }

  // Starts a step. If the batch has runs, call run_split() for each graph split of its pass, in order. Then call
  // wait().
  virtual void begin(const StepBatch& batch) = 0;

  // Runs Partition::splits[split]. On return, its outputs are in the staging buffer.
  virtual void run_split(size_t split, float* staging) = 0;
};

}  // namespace samovar
