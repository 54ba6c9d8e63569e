#include "plan/split_backend.h"

#include <algorithm>

namespace samovar {

size_t staging_bytes(const Partition& share, const BackendLimits& limits) {
  return limits.rows * share.staging_width * sizeof(float);
}

SplitBackend::SplitBackend(std::vector<BackendPart> parts, const BackendLimits& limits)
    : parts_(std::move(parts)), staging_(staging_bytes(parts_.front().share, limits) / sizeof(float)) {
  for (const auto& [share, backend] : parts_) {
    ensure(!share.splits.empty(), "each side of a split has a turn");
    for (size_t turn = 0; turn < share.splits.size(); ++turn)
      calls_.push_back({share.splits[turn].begin, backend.get(), turn});
  }
  std::ranges::sort(calls_, {}, &Call::first_op);
  std::ranges::sort(parts_, {}, [](const BackendPart& part) { return part.share.splits.front().begin; });
}

void SplitBackend::submit_ops(const StepBatch& batch, size_t first, size_t end) {
  for (const BackendPart& part : parts_) part.backend->begin(batch);
  if (batch.runs.empty()) return;
  for (const Call& call : calls_) {
    if (call.first_op >= first && call.first_op < end) call.side->run_split(call.turn, staging_.data());
  }
}

Logits SplitBackend::wait() {
  Logits logits;
  for (const auto& [share, backend] : parts_) {
    const Logits own = backend->wait();
    if (share.gives_logits) logits = own;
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
