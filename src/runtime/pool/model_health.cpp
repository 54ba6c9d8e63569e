// Whether the pool can serve. A balancer sends no requests to a server that it holds for sick, so the question itself
// must find a defect, and bring about the recovery.
#include <algorithm>

#include "runtime/pool/model_pool.h"

namespace samovar {
namespace {

constexpr std::chrono::milliseconds kPatienceWithDoubts{500};  // probes commonly give up after a second
constexpr std::chrono::seconds kRetryInterval{5};

}  // namespace

// Returns whether there is a new one, which the loader then settles.
bool ModelPool::raise_doubts(Entry& entry, std::vector<FileStamp> file_stamps) {
  if (find_defect(entry)) {
    order_loading(entry);
    return true;
  }
  // A running model does not care what has become of its path.
  if (entry.is_awake() || entry.is_wanted() || file_stamps == entry.file_stamps) return false;
  entry.file_stamps = std::move(file_stamps);
  entry.is_in_doubt = true;
  has_news_.notify_all();
  return true;
}

PoolHealth ModelPool::health_of(std::span<Entry* const> entries) const {
  const auto has_failed = [](const Entry* entry) { return !entry->failure.empty(); };
  const auto is_unfit = [&](const Entry* entry) { return has_failed(entry) || entry->is_in_doubt; };
  if (std::ranges::all_of(entries, has_failed)) return PoolHealth::failed;
  if (std::ranges::all_of(entries, is_unfit)) return PoolHealth::loading;
  if (std::ranges::any_of(entries, has_failed)) return PoolHealth::degraded;
  const Entry& first = *entries.front();
  if (!is_router() && !autoloads() && !first.loaded && !first.is_wanted()) return PoolHealth::unloaded;
  return PoolHealth::ok;
}

PoolHealth ModelPool::examine() {
  if (is_starting_) return PoolHealth::loading;
  Lock lock(mutex_);
  const std::vector<OfferedModel> models = options_.catalog.models;
  lock.unlock();
  std::vector<std::vector<FileStamp>> file_stamps(models.size());
  std::ranges::transform(models, file_stamps.begin(), &OfferedModel::file_stamps);
  lock.lock();

  std::vector<Entry*> entries;
  bool has_new_doubts = false;
  for (size_t i = 0; i < models.size(); ++i) {
    entries.push_back(&entries_[place_of(models[i])]);
    if (raise_doubts(*entries.back(), std::move(file_stamps[i]))) has_new_doubts = true;
  }
  if (has_new_doubts)
    has_news_.wait_for(lock, kPatienceWithDoubts, [&] { return std::ranges::none_of(entries, &Entry::is_in_doubt); });

  // The cause may lie outside the files, as with a GPU's memory. With no model running, a trial takes nobody's room.
  const PoolHealth health = health_of(entries);
  if (health == PoolHealth::failed && std::ranges::none_of(entries, &Entry::is_wanted)) {
    Entry& oldest = *std::ranges::min(entries, {}, &Entry::failed_at);
    if (Clock::now() >= oldest.failed_at + kRetryInterval) order_loading(oldest);
  }
  return health;
}

}  // namespace samovar
