// Runs KV write stages, which store the step's keys and values in the paged KV cache. A task writes one KV head for up
// to kGroup neighbouring slots, because those share cache lines, and in a quantized cache even words.
#pragma once

#include <vector>

#include "backends/cpu/workspace.h"

namespace samovar::cpu {

class KvWriteRunner {
 public:
  KvWriteRunner(const Workspace& workspace, KvWatcher watcher);

  Work begin(const KvWriteStage& stage);
  void run(const KvWriteStage& stage, size_t member, size_t task) const;

  // Writes zeros to the slots of a page from `first_slot` on.
  void blank(Group group, std::byte* page, size_t first_slot) const;

 private:
  const Workspace& workspace_;
  KvWatcher watcher_;
  std::vector<size_t> bounds_;  // the first row of each group of neighbouring slots, and then the row count
};

}  // namespace samovar::cpu
