#include "cache/disk/sweeper.h"

#include <algorithm>
#include <map>

#include "base/log.h"

namespace samovar::disk {
namespace {

constexpr uint64_t kSweepsForEachFilling = 16;
constexpr std::chrono::seconds kLongestPause{60};

}  // namespace

void Sweeper::sweep(uint64_t wanted_room, FileTime evicts_before) {
  std::vector<StoredFile> files;
  for (const std::filesystem::path& shelf : folder_.shelf_paths())
    std::ranges::move(CacheFolder::entries_in(shelf, [this] { return gives_up_.load(); }), std::back_inserter(files));
  if (gives_up_) return;
  folder_.remove_litter();
  std::ranges::sort(files, {}, &StoredFile::used);
  uint64_t total = 0;
  for (const StoredFile& file : files) total += file.size;
  if (!std::exchange(limit_is_chosen_, true) && total > limit_ + limit_ / 4) {
    log_info("The disk cache keeps its size of {}. --cache-disk sets another.", format_bytes(total));
    limit_ = total;
  }

  const uint64_t most = limit_ - std::min(wanted_room, limit());
  const FileTime expiry = lifetime_ ? FileTime::clock::now() - *lifetime_ : FileTime::min();
  std::map<std::pair<std::filesystem::path, std::string_view>, Amount> evicted;
  oldest_ = FileTime::min();
  for (const StoredFile& file : files) {
    const bool is_expired = file.used <= expiry;
    if (!is_expired && total <= limit_ && (total <= most || file.used >= evicts_before)) {
      oldest_ = file.used;
      break;
    }
    std::error_code error;
    if (std::filesystem::remove(file.path, error))
      evicted[{file.path.parent_path().parent_path(), is_expired ? "age" : "size"}].add(file.size);
    if (!error) total -= file.size;
  }
  for (const auto& [kind, amount] : evicted) ledger_.evicted(folder_.label_at(kind.first), amount, kind.second);
  stored_ = total;
  added_ = 0;
  due_ = std::chrono::steady_clock::now() + std::min(lifetime_.value_or(kLongestPause * 4) / 4, kLongestPause);
}

void Sweeper::sweep_if_due() {
  if (std::chrono::steady_clock::now() >= due_) sweep(0, FileTime::max());
}

bool Sweeper::make_room(uint64_t size, FileTime time_of_use) {
  if (size > limit_) return false;
  sweep_if_due();
  const uint64_t batch = std::max(limit_ / kSweepsForEachFilling, size);
  if (added_ + size > batch || (stored_ + size > limit_ && oldest_ < time_of_use)) sweep(batch, time_of_use);
  return stored_ + size <= limit_;
}

}  // namespace samovar::disk
