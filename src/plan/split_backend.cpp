#include "plan/split_backend.h"

#include <algorithm>

namespace samovar {

size_t baton_bytes(const Share& share, const BackendLimits& limits) {
  return limits.rows * share.baton_width * sizeof(float);
}

SplitBackend::SplitBackend(std::vector<Partner> partners, const BackendLimits& limits)
    : partners_(std::move(partners)), baton_(baton_bytes(partners_.front().share, limits) / sizeof(float)) {
  for (const auto& [share, backend] : partners_) {
    ensure(!share.turns.empty(), "each side of a split has a turn");
    for (size_t turn = 0; turn < share.turns.size(); ++turn)
      calls_.push_back({share.turns[turn].begin, backend.get(), turn});
  }
  std::ranges::sort(calls_, {}, &Call::first_op);
  std::ranges::sort(partners_, {}, [](const Partner& partner) { return partner.share.turns.front().begin; });
}

void SplitBackend::submit_ops(const StepBatch& batch, size_t first, size_t end) {
  for (const Partner& partner : partners_) partner.backend->begin(batch);
  if (batch.runs.empty()) return;
  for (const Call& call : calls_) {
    if (call.first_op >= first && call.first_op < end) call.side->take_turn(call.turn, baton_.data());
  }
}

Logits SplitBackend::wait() {
  Logits logits;
  for (const auto& [share, backend] : partners_) {
    const Logits own = backend->wait();
    if (share.gives_logits) logits = own;
  }
  return logits;
}

void SplitBackend::discard(Group group, PageId page) {
  for (const Partner& partner : partners_) partner.backend->discard(group, page);
}

size_t SplitBackend::page_bytes(Group group) const {
  size_t bytes = 0;
  for (const Partner& partner : partners_) bytes += partner.backend->page_bytes(group);
  return bytes;
}

void SplitBackend::export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) {
  for (const Partner& partner : partners_) {
    const size_t size = partner.backend->page_bytes(group);
    partner.backend->export_page(group, page, slot_count, std::exchange(bytes, bytes.subspan(size)).first(size));
  }
}

void SplitBackend::import_page(Group group, PageId page, std::span<const std::byte> bytes) {
  for (const Partner& partner : partners_) {
    const size_t size = partner.backend->page_bytes(group);
    partner.backend->import_page(group, page, std::exchange(bytes, bytes.subspan(size)).first(size));
  }
}

void SplitBackend::expect_exports(std::span<const GroupPage> pages) {
  for (const Partner& partner : partners_) partner.backend->expect_exports(pages);
}

}  // namespace samovar
