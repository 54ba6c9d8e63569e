// A step, cut into chunks that follow each other through the ranks of a split by layer. Each is a step to a back end.
#pragma once

#include <vector>

#include "plan/step_batch.h"

namespace samovar::cluster {

constexpr size_t kChunksForEachRank = 4;   // ranks then idle for less than a fifth of a step
constexpr size_t kFewestChunkTokens = 24;  // below this, a chunk's time goes to reading the weights

struct Chunk {
  std::vector<PageCopy> copies;
  std::vector<Run> runs;
  std::vector<Replay> replays;

  StepBatch batch() const { return {copies, runs, replays}; }
  size_t output_count() const;
};

// The chunks refer to what the batch refers to, and keep the order of its outputs. There is at least one. A step with
// tentative tokens stays whole, since a back end can replay only those of its last step.
void cut_into_chunks(const StepBatch& batch, size_t most, std::vector<Chunk>& chunks);

}  // namespace samovar::cluster
