// The pool's health check. A load balancer sends no requests to a server that it considers unhealthy, so the check
// itself must detect defects and trigger the recovery.
#include <algorithm>

#include "runtime/pool/model_pool.h"

namespace samovar {
namespace {

constexpr std::chrono::milliseconds kCheckTimeout{500};  // health probes commonly time out after a second
constexpr std::chrono::seconds kRetryInterval{5};

}  // namespace

// Returns true if the model has just been found defective, or its files have changed. The loader thread then reloads or
// probes it, and clears `needs_check`.
bool ModelPool::flag_if_changed(Entry& entry, std::vector<FileStamp> file_stamps) {
  if (detect_defect(entry)) {
    schedule_load(entry);
    return true;
  }
  // A running model keeps its open files, so a new file at its path does not affect it.
  if (entry.is_awake() || entry.is_wanted() || file_stamps == entry.file_stamps) return false;
  entry.file_stamps = std::move(file_stamps);
  entry.needs_check = true;
  state_changed_.notify_all();
  return true;
}

PoolHealth ModelPool::health_of(std::span<Entry* const> entries) const {
  const auto has_failed = [](const Entry* entry) { return !entry->failure.empty(); };
  const auto is_unavailable = [&](const Entry* entry) { return has_failed(entry) || entry->needs_check; };
  if (std::ranges::all_of(entries, has_failed)) return PoolHealth::failed;
  if (std::ranges::all_of(entries, is_unavailable)) return PoolHealth::loading;
  if (std::ranges::any_of(entries, has_failed)) return PoolHealth::degraded;
  const Entry& first = *entries.front();
  if (!is_router() && !autoloads() && !first.loaded && !first.is_wanted()) return PoolHealth::unloaded;
  return PoolHealth::ok;
}

PoolHealth ModelPool::check_health() {
  if (is_starting_) return PoolHealth::loading;
  Lock lock(mutex_);
  const std::vector<CatalogEntry> models = options_.catalog.models;
  lock.unlock();
  std::vector<std::vector<FileStamp>> file_stamps(models.size());
  std::ranges::transform(models, file_stamps.begin(), &CatalogEntry::file_stamps);
  lock.lock();

  std::vector<Entry*> entries;
  bool has_new_checks = false;
  for (size_t i = 0; i < models.size(); ++i) {
    entries.push_back(&entries_[entry_index(models[i])]);
    if (flag_if_changed(*entries.back(), std::move(file_stamps[i]))) has_new_checks = true;
  }
  if (has_new_checks)
    state_changed_.wait_for(lock, kCheckTimeout, [&] { return std::ranges::none_of(entries, &Entry::needs_check); });

  // Retry even if no file has changed, since the cause may be elsewhere, such as a lack of GPU memory. No model is
  // running, so the retry evicts none.
  const PoolHealth health = health_of(entries);
  if (health == PoolHealth::failed && std::ranges::none_of(entries, &Entry::is_wanted)) {
    Entry& oldest = *std::ranges::min(entries, {}, &Entry::failed_at);
    if (Clock::now() >= oldest.failed_at + kRetryInterval) schedule_load(oldest);
  }
  return health;
}

}  // namespace samovar
