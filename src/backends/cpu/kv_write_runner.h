// Runs the stages that write keys and values to their pages. A task writes one head for neighbouring slots, which
// share cache lines, and in integer caches even words.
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
  const Workspace& space_;
  KvWatcher watcher_;
  std::vector<size_t> bounds_;  // the first row of each group of neighbours, and then the end
};

}  // namespace samovar::cpu
