#include "backends/cpu/kv_write_runner.h"

namespace samovar::cpu {
namespace {

void write_slot(const PageLayout& layout, size_t head, const float* key, const float* value, std::byte* page,
                size_t slot) {
  const KvCache& kv_cache = layout.kv_cache;
  layout.keys.write_key(key, kv_cache.keys, page + layout.key_offset(head), slot);
  if (!kv_cache.is_latent) layout.values.write_value(value, kv_cache.values, page + layout.value_offset(head), slot);
}

}  // namespace

KvWriteRunner::KvWriteRunner(const Workspace& workspace, KvWatcher watcher)
    : workspace_(workspace), watcher_(std::move(watcher)) {
  bounds_.reserve(workspace.limits.rows + 1);
}

Work KvWriteRunner::begin(const KvWriteStage& stage) {
  const KvCache& kv_cache = workspace_.plan[stage.kv_cache];
  for (size_t row = 0; watcher_ && row < workspace_.rows.size(); ++row) {
    watcher_(stage.kv_cache, {workspace_.row_of(stage.keys, row), kv_cache.head_count * kv_cache.keys.size},
             {workspace_.row_of(stage.values, row), kv_cache.head_count * kv_cache.values.size});
  }
  bounds_.clear();
  size_t row = 0;
  for (const Run& run : workspace_.runs) {
    for (size_t i = 0; i < run.tokens.size(); ++i, ++row) {
      if (i == 0 || (run.first_slot + i) % kGroup == 0) bounds_.push_back(row);
    }
  }
  const size_t count = bounds_.size() * kv_cache.head_count;
  bounds_.push_back(row);
  return {count, count == 1};
}

void KvWriteRunner::run(const KvWriteStage& stage, size_t /*member*/, size_t task) const {
  const PageLayout& layout = workspace_.program.kv_caches[index_of(stage.kv_cache)];
  const KvCache& kv_cache = layout.kv_cache;
  const size_t head = task / (bounds_.size() - 1);
  const size_t group = task % (bounds_.size() - 1);
  for (size_t r = bounds_[group]; r < bounds_[group + 1]; ++r) {
    const StepRow& row = workspace_.rows[r];
    std::byte* page = workspace_.page(layout.group, row.run->table(layout.group)[row.slot / kPageTokens]);
    const float* key = workspace_.row_of(stage.keys, r) + head * kv_cache.keys.size;
    const float* value = workspace_.row_of(stage.values, r) + head * kv_cache.values.size;
    write_slot(layout, head, key, value, page, row.slot % kPageTokens);
  }
}

void KvWriteRunner::blank(Group group, std::byte* page, size_t first_slot) const {
  static constexpr std::array<float, kMaxHeadDim> kZeros{};
  for (const PageLayout& layout : workspace_.program.kv_caches) {
    for (size_t head = 0; layout.group == group && head < layout.kv_cache.head_count; ++head) {
      for (size_t slot = first_slot; slot < kPageTokens; ++slot)
        write_slot(layout, head, kZeros.data(), kZeros.data(), page, slot);
    }
  }
}

}  // namespace samovar::cpu
