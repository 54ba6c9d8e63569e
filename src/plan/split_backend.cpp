#include "plan/split_backend.h"

#include <algorithm>

namespace samovar {

size_t staging_bytes(const Partition& partition, const BackendLimits& limits) {
  return limits.rows * partition.staging_width * sizeof(float);
}

SplitBackend::SplitBackend(std::vector<BackendPart> parts, const BackendLimits& limits)
    : parts_(std::move(parts)), staging_(staging_bytes(parts_.front().partition, limits) / sizeof(float)) {
  for (const auto& [partition, backend] : parts_) {
    ensure(!partition.splits.empty(), "each side of a split has a turn");
    for (size_t split = 0; split < partition.splits.size(); ++split)
      calls_.push_back({partition.splits[split].begin, partition.splits[split].pass, backend.get(), split});
  }
  std::ranges::sort(calls_, {}, &Call::first_op);
  std::ranges::sort(parts_, {}, [](const BackendPart& part) { return part.partition.splits.front().begin; });
}

void SplitBackend::submit_ops(const StepBatch& batch, size_t first, size_t end) {
  for (const BackendPart& part : parts_) part.backend->begin(batch);
  if (batch.runs.empty()) return;
  for (const Call& call : calls_) {
    if (call.pass == pass_of(batch) && call.first_op >= first && call.first_op < end)
      call.backend->run_split(call.split, staging_.data());
  }
}

Logits SplitBackend::wait() {
  Logits logits;
  for (const auto& [partition, backend] : parts_) {
    const Logits own = backend->wait();
    if (partition.gives_logits) logits = own;
  }
  return logits;
}

void SplitBackend::discard(Group group, PageId page) {
  for (const BackendPart& part : parts_) part.backend->discard(group, page);
}

size_t SplitBackend::page_bytes(Group group) const {
  size_t bytes = 0;
  for (const BackendPart& part : parts_) bytes += part.backend->page_bytes(group);
  return bytes;
}

void SplitBackend::export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) {
  for (const BackendPart& part : parts_) {
    const size_t size = part.backend->page_bytes(group);
    part.backend->export_page(group, page, slot_count, std::exchange(bytes, bytes.subspan(size)).first(size));
  }
}

void SplitBackend::import_page(Group group, PageId page, std::span<const std::byte> bytes) {
  for (const BackendPart& part : parts_) {
    const size_t size = part.backend->page_bytes(group);
    part.backend->import_page(group, page, std::exchange(bytes, bytes.subspan(size)).first(size));
  }
}

void SplitBackend::expect_exports(std::span<const GroupPage> pages) {
  for (const BackendPart& part : parts_) part.backend->expect_exports(pages);
}

}  // namespace samovar
