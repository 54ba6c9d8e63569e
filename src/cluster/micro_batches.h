// For pipeline parallelism, a step is cut into micro-batches that follow each other through the ranks, so that
// all ranks work at once. A back end runs each micro-batch as a step of its own.
#pragma once

#include <vector>

#include "plan/step_batch.h"

namespace samovar::cluster {

constexpr size_t kMicroBatchesPerRank = 4;   // keeps the pipeline bubble under a fifth of a step
constexpr size_t kMinMicroBatchTokens = 24;  // a smaller micro-batch would spend its time reading the weights

struct MicroBatch {
  std::vector<PageCopy> copies;
  std::vector<Run> runs;
  std::vector<Replay> replays;

  StepBatch batch() const { return {copies, runs, replays}; }
  size_t output_count() const;
};

// Makes 1 to `most` micro-batches. They point into the same memory as the batch, and keep the order of its outputs. A
// step with draft tokens stays whole, since a back end can replay only the drafts of its last step.
void cut_into_micro_batches(const StepBatch& batch, size_t most, std::vector<MicroBatch>& micro_batches);

}  // namespace samovar::cluster
