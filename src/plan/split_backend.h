// One back end made of several, which each run one partition of a plan: layers offloaded to a GPU beside layers on the
// CPU, for example. An exported page is the parts' bytes one after another, in the order of their first graph splits.
#pragma once

#include <memory>

#include "plan/partition.h"

namespace samovar {

struct BackendPart {
  Partition partition;
  std::unique_ptr<PartitionBackend> backend;
};

size_t staging_bytes(const Partition& partition, const BackendLimits& limits);

class SplitBackend final : public Backend {
 public:
  // Each part must have a graph split, and together the parts must cover the plan.
  SplitBackend(std::vector<BackendPart> parts, const BackendLimits& limits);

  void submit(const StepBatch& batch) override { submit_ops(batch, 0, SIZE_MAX); }
  // Runs only the graph splits that begin in the ops [first, end). They must read no value of an earlier op.
  void submit_ops(const StepBatch& batch, size_t first, size_t end);
  Logits wait() override;

  void discard(Group group, PageId page) override;
  size_t page_bytes(Group group) const override;
  void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) override;
  void import_page(Group group, PageId page, std::span<const std::byte> bytes) override;
  void expect_exports(std::span<const GroupPage> pages) override;

 private:
  struct Call {
    size_t first_op;
    Pass pass;
    PartitionBackend* backend;
    size_t split;
  };

  std::vector<BackendPart> parts_;
  std::vector<Call> calls_;  // one for each graph split, in the order of the ops
  std::vector<float> staging_;
};

}  // namespace samovar
