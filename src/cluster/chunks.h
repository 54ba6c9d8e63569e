// Micro-batches for pipeline parallelism. A step is cut into chunks that follow each other through the ranks, so that
// all ranks work at once. A back end runs each chunk as a step of its own.
#pragma once

#include <vector>

#include "plan/step_batch.h"

namespace samovar::cluster {

constexpr size_t kChunksForEachRank = 4;  // keeps the pipeline bubble under a fifth of a step
constexpr size_t kMinChunkTokens = 24;    // a smaller chunk would spend its time reading the weights

struct Chunk {
  std::vector<PageCopy> copies;
  std::vector<Run> runs;
  std::vector<Replay> replays;

  StepBatch batch() const { return {copies, runs, replays}; }
  size_t output_count() const;
};

// Makes 1 to `most` chunks. They point into the same memory as the batch, and keep the order of its outputs. A step
// with draft tokens stays whole, since a back end can replay only the drafts of its last step.
void cut_into_chunks(const StepBatch& batch, size_t most, std::vector<Chunk>& chunks);

}  // namespace samovar::cluster
