// Runs attention stages.
//
// A block is up to kMostQueries queries of one sequence that read the same stored head, and so share each read.
// A query's result is its segments' partial results, merged in order. A task does that for a whole block as it goes;
// but a block that is much of the step's work is split by segments, and whoever finishes last does the merging.
// Segments lie at fixed slots, so both ways give the same bits.
#pragma once

#include <atomic>
#include <vector>

#include "backends/cpu/workspace.h"

namespace samovar::cpu {

class AttentionRunner {
 public:
  // `widen_from` replaces the kernels' own threshold of queries from which sheets are widened.
  AttentionRunner(const Workspace& workspace, std::optional<size_t> widen_from);

  static size_t scratch_bytes(const Program& program, const BackendLimits& limits, size_t thread_count);

  Work begin(const AttendStage& stage);
  void run(const AttendStage& stage, size_t member, size_t task);

 private:
  struct Block {
    size_t head;         // in the store
    size_t first_query;  // counts through the heads that share `head`, and then through the step's rows
    size_t query_count;
    SlotRange segments;
    std::byte* kept = nullptr;  // if split, the partials as [segment][query]
  };

  struct Task {
    size_t block;
    SlotRange segments;
  };

  class BlockReader;

  void list_blocks(const AttendStage& stage);

  const Workspace& space_;
  std::optional<size_t> widen_from_;
  const Region scratch_;  // each member's own, and then the partials of split blocks
  std::vector<Block> blocks_;
  std::vector<Task> tasks_;
  std::vector<std::atomic<size_t>> tasks_left_;  // of each split block
};

}  // namespace samovar::cpu
