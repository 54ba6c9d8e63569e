#include "backends/cpu/remember_runner.h"

namespace samovar::cpu {
namespace {

void write_slot(const StoreLayout& layout, size_t head, const float* key, const float* value, std::byte* page,
                size_t slot) {
  const Store& store = layout.store;
  layout.keys.write_key(key, store.keys, page + layout.key_offset(head), slot);
  if (!store.is_latent) layout.values.write_value(value, store.values, page + layout.value_offset(head), slot);
}

}  // namespace

RememberRunner::RememberRunner(const Workspace& workspace, StoreWatcher watcher)
    : space_(workspace), watcher_(std::move(watcher)) {
  bounds_.reserve(workspace.limits.rows + 1);
}

Work RememberRunner::begin(const RememberStage& stage) {
  const Store& store = space_.plan[stage.store];
  for (size_t row = 0; watcher_ && row < space_.rows.size(); ++row) {
    watcher_(stage.store, {space_.row_of(stage.keys, row), store.head_count * store.keys.size},
             {space_.row_of(stage.values, row), store.head_count * store.values.size});
  }
  bounds_.clear();
  size_t row = 0;
  for (const Run& run : space_.runs) {
    for (size_t i = 0; i < run.tokens.size(); ++i, ++row) {
      if (i == 0 || (run.first_slot + i) % kGroup == 0) bounds_.push_back(row);
    }
  }
  const size_t count = bounds_.size() * store.head_count;
  bounds_.push_back(row);
  return {count, count == 1};
}

void RememberRunner::run(const RememberStage& stage, size_t /*member*/, size_t task) const {
  const StoreLayout& layout = space_.program.stores[index_of(stage.store)];
  const Store& store = layout.store;
  const size_t head = task / (bounds_.size() - 1);
  const size_t group = task % (bounds_.size() - 1);
  for (size_t r = bounds_[group]; r < bounds_[group + 1]; ++r) {
    const StepRow& row = space_.rows[r];
    std::byte* page = space_.page(layout.group, row.run->table(layout.group)[row.slot / kPageTokens]);
    const float* key = space_.row_of(stage.keys, r) + head * store.keys.size;
    const float* value = space_.row_of(stage.values, r) + head * store.values.size;
    write_slot(layout, head, key, value, page, row.slot % kPageTokens);
  }
}

void RememberRunner::blank(Group group, std::byte* page, size_t first_slot) const {
  static constexpr std::array<float, kLargestHead> kZeros{};
  for (const StoreLayout& layout : space_.program.stores) {
    for (size_t head = 0; layout.group == group && head < layout.store.head_count; ++head) {
      for (size_t slot = first_slot; slot < kPageTokens; ++slot)
        write_slot(layout, head, kZeros.data(), kZeros.data(), page, slot);
    }
  }
}

}  // namespace samovar::cpu
