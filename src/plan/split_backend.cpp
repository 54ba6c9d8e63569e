#include "plan/split_backend.h"

#include <array>

namespace samovar {
namespace {

class SplitBackend final : public Backend {
 public:
  SplitBackend(Partner first, Partner second, const BackendLimits& limits)
      : turn_count_(first.share.turns.size() + second.share.turns.size()),
        baton_(baton_bytes(first.share, limits) / sizeof(float)),
        sides_{std::move(first.backend), std::move(second.backend)} {}

  void submit(const StepBatch& batch) override {
    for (const auto& side : sides_) side->begin(batch);
    for (size_t turn = 0; turn < turn_count_ && !batch.runs.empty(); ++turn)
      sides_[turn % 2]->take_turn(turn / 2, baton_.data());
  }

  Logits wait() override {
    sides_[turn_count_ % 2]->wait();
    return sides_[(turn_count_ - 1) % 2]->wait();
  }

  void discard(Group group, PageId page) override {
    for (const auto& side : sides_) side->discard(group, page);
  }

  size_t page_bytes(Group group) const override { return sides_[0]->page_bytes(group) + sides_[1]->page_bytes(group); }

  void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) override {
    for (const size_t side : {0, 1}) sides_[side]->export_page(group, page, slot_count, part_of(bytes, group, side));
  }

  void import_page(Group group, PageId page, std::span<const std::byte> bytes) override {
    for (const size_t side : {0, 1}) sides_[side]->import_page(group, page, part_of(bytes, group, side));
  }

  void expect_exports(std::span<const GroupPage> pages) override {
    for (const auto& side : sides_) side->expect_exports(pages);
  }

 private:
  template <class Byte>
  std::span<Byte> part_of(std::span<Byte> bytes, Group group, size_t side) const {
    const size_t middle = sides_[0]->page_bytes(group);
    return side == 0 ? bytes.first(middle) : bytes.subspan(middle);
  }

  size_t turn_count_;
  std::vector<float> baton_;
  std::array<std::unique_ptr<TurnTaker>, 2> sides_;  // in the order of their first turns
};

}  // namespace

size_t baton_bytes(const Share& share, const BackendLimits& limits) {
  return limits.rows * share.baton_width * sizeof(float);
}

std::unique_ptr<Backend> make_split_backend(Partner one, Partner other, const BackendLimits& limits) {
  ensure(!one.share.turns.empty() && !other.share.turns.empty(), "both sides of a split have a turn");
  if (one.share.turns.front().begin > 0) std::swap(one, other);
  return std::make_unique<SplitBackend>(std::move(one), std::move(other), limits);
}

}  // namespace samovar
