#include "runtime/checked_backend.h"

namespace samovar {
namespace {

class CheckedBackend final : public Backend {
 public:
  CheckedBackend(std::unique_ptr<Backend> backend, const Checkpoint& checkpoint)
      : backend_(std::move(backend)), checkpoint_(checkpoint) {}

  // Checks after the step, because a check before it would miss a change made while it runs.
  Logits wait() override {
    const Logits logits = backend_->wait();
    if (!checkpoint_.is_overwritten()) return logits;
    throw BackendFailure(
        fmt::format("{} has been overwritten or cut while in use, so the model must be loaded again. To replace a "
                    "running model, write a new file and rename it.",
                    checkpoint_.path().filename().string()));
  }

  void submit(const StepBatch& batch) override { backend_->submit(batch); }
  void discard(Group group, PageId page) override { backend_->discard(group, page); }
  size_t page_bytes(Group group) const override { return backend_->page_bytes(group); }
  void expect_exports(std::span<const GroupPage> pages) override { backend_->expect_exports(pages); }

  void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) override {
    backend_->export_page(group, page, slot_count, bytes);
  }

  void import_page(Group group, PageId page, std::span<const std::byte> bytes) override {
    backend_->import_page(group, page, bytes);
  }

 private:
  std::unique_ptr<Backend> backend_;
  const Checkpoint& checkpoint_;
};

}  // namespace

std::unique_ptr<Backend> with_file_check(std::unique_ptr<Backend> backend, const Checkpoint& checkpoint) {
  return std::make_unique<CheckedBackend>(std::move(backend), checkpoint);
}

}  // namespace samovar
