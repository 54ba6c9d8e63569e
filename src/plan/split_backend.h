// One back end made of several that take turns. A page's bytes are those of each, in the order of their first turns.
#pragma once

#include <memory>

#include "plan/partition.h"

namespace samovar {

struct BackendPart {
  Partition share;
  std::unique_ptr<PartitionBackend> backend;
};

size_t staging_bytes(const Partition& share, const BackendLimits& limits);

class SplitBackend final : public Backend {
 public:
  // Each partner has a turn, and together they have all.
  SplitBackend(std::vector<BackendPart> parts, const BackendLimits& limits);

  void submit(const StepBatch& batch) override { submit_ops(batch, 0, SIZE_MAX); }
  // Only the turns that begin within these ops. They may use no value from before them.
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
    PartitionBackend* side;
    size_t turn;
  };

  std::vector<BackendPart> parts_;
  std::vector<Call> calls_;  // in order
  std::vector<float> staging_;
};

}  // namespace samovar
