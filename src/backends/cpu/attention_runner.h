// Runs attention stages: flash attention over the paged KV cache, for both prefill and decode.
//
// A query block is up to kMaxQueries queries of one sequence that use the same KV head (GQA), so each key and value is
// read once for all of them. The context is cut into segments (kernels.h), whose partial results are merged in order by
// online softmax. Usually one task does a whole block, and merges as it goes. A block that is a large part of the
// step's work, as in decode with a long context, is split among tasks by segments (split-K, or flash-decoding), and the
// last task to finish merges them. Segments have fixed positions, so both ways give the same bits.
#pragma once

#include <atomic>
#include <vector>

#include "backends/cpu/workspace.h"

namespace samovar::cpu {

class AttentionRunner {
 public:
  // `widen_from` overrides KvCacheKernels::widen_from.
  AttentionRunner(const Workspace& workspace, std::optional<size_t> widen_from);

  static size_t scratch_bytes(const Program& program, const BackendLimits& limits, size_t thread_count);

  Work begin(const AttentionStage& stage);
  void run(const AttentionStage& stage, size_t member, size_t task);

 private:
  struct QueryBlock {
    size_t head;         // the KV head
    size_t first_query;  // an index into [row of the step][query head of this KV head]
    size_t query_count;
    SlotRange segments;
    std::byte* split_partials = nullptr;  // with split-K, the partial results as [segment][query]
  };

  struct Task {
    size_t block;
    SlotRange segments;
  };

  class BlockAttention;

  void list_blocks(const AttentionStage& stage);

  const Workspace& workspace_;
  std::optional<size_t> widen_from_;
  const Region scratch_;  // a ScratchLayout for each thread, and then the partials for split-K
  std::vector<QueryBlock> blocks_;
  std::vector<Task> tasks_;
  std::vector<std::atomic<size_t>> tasks_left_;  // [block]: with split-K, its unfinished tasks
};

}  // namespace samovar::cpu
