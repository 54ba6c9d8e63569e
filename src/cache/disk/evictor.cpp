#include "cache/disk/evictor.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"

namespace samovar::disk {
namespace {

constexpr uint64_t kSweepsPerFill = 16;
constexpr std::chrono::seconds kLongestPause{60};
constexpr std::chrono::minutes kQuotaIsTriedEvery{10};
constexpr std::chrono::minutes kLargestClockSkew{1};  // between machines that share a folder
constexpr Amount kMaxLeftFree{.entries = 65536, .bytes = 4 * kGiB};

// How many of a disk's bytes or inodes the cache may use. It leaves a tenth of them free, up to `max_left_free`. On a
// disk that others have nearly filled, it takes half of what they left.
//
// Some file systems report a removed file's space only later, and each write would evict more meanwhile. So the
// `earlier` result, from before the last eviction, still applies, but may exceed the new one by only half the free
// space.
uint64_t share_of(uint64_t capacity, uint64_t available, uint64_t stored, uint64_t max_left_free, uint64_t earlier) {
  if (capacity == 0) return UINT64_MAX;  // the file system does not say
  available = std::min(available, capacity);
  const uint64_t room = stored + available;
  const uint64_t share = room - std::min({capacity / 10, max_left_free, room / 2});
  return std::clamp(earlier, share, share + available / 2);
}

Amount room_on_disk(const std::filesystem::path& folder, Amount stored, Amount earlier) {
  struct statvfs disk {};
  if (statvfs(folder.c_str(), &disk) != 0) return {UINT64_MAX, UINT64_MAX};
  const uint64_t block = disk.f_frsize;
  return {share_of(disk.f_files, disk.f_favail, stored.entries, kMaxLeftFree.entries, earlier.entries),
          share_of(disk.f_blocks * block, disk.f_bavail * block, stored.bytes, kMaxLeftFree.bytes, earlier.bytes)};
}

bool fits(Amount stored, Amount added, Amount most) {
  return stored.entries + added.entries <= most.entries && stored.bytes + added.bytes <= most.bytes;
}

}  // namespace

Amount Evictor::allowed() {
  Amount most = room_on_disk(folder_.own_folder(), stored(), allowed_at_sweep_);
  if (Clock::now() < quota_ends_) most.bytes = std::min(most.bytes, quota_);
  const bool lacks_bytes = most.bytes < limit_;
  const bool lacks_inodes = stored_entries_ >= most.entries;
  if ((lacks_bytes || lacks_inodes) && !std::exchange(has_reported_disk_, true)) {
    log_info("The disk cache keeps to {} for now, so that its disk does not fill up.",
             lacks_bytes ? format_bytes(most.bytes) : fmt::format("{} files", most.entries));
  }
  most.bytes = std::min(most.bytes, limit_);
  allowed_bytes_ = most.bytes;
  return most;
}

// Files with future times were used before the clock was set back. They go first, or they would never be evicted.
std::vector<StoredFile> Evictor::list_oldest_first() const {
  std::vector<StoredFile> files;
  for (const std::filesystem::path& space : folder_.namespace_paths())
    std::ranges::move(CacheFolder::entries_in(space, [this] { return is_stopping_.load(); }),
                      std::back_inserter(files));
  std::ranges::sort(files, {}, &StoredFile::used);
  const FileTime future = FileTime::clock::now() + kLargestClockSkew;
  std::rotate(files.begin(), std::ranges::upper_bound(files, future, {}, &StoredFile::used), files.end());
  return files;
}

void Evictor::choose_limit() {
  if (stored_bytes_ > limit_ + limit_ / 4) {
    limit_ = stored_bytes_;
    log_info("The disk cache keeps its size of {}. --cache-disk sets another.", format_bytes(limit_));
  }
  try {
    folder_.check_listable();
    limit_is_chosen_ = true;
  } catch (const Error&) {
    log_debug("The disk cache cannot be listed whole, so the next sweep looks at its size again.");
  }
}

void Evictor::sweep(Amount wanted_room, FileTime evicts_before) {
  const std::vector<StoredFile> files = list_oldest_first();
  if (is_stopping_) return;
  folder_.remove_stale_temporaries();
  Amount total;
  for (const StoredFile& file : files) total.add(file.size);
  stored_entries_ = total.entries;
  stored_bytes_ = total.bytes;
  if (!limit_is_chosen_) choose_limit();

  allowed_at_sweep_ = {};
  const Amount most = allowed();
  const FileTime now = FileTime::clock::now();
  const FileTime expiry = lifetime_ ? now - *lifetime_ : FileTime::min();
  std::map<std::pair<std::filesystem::path, std::string_view>, Amount> evicted;
  oldest_ = FileTime::max();
  for (const StoredFile& file : files) {
    const bool is_expired = file.used <= expiry;
    const FileTime used = file.used > now + kLargestClockSkew ? FileTime::min() : file.used;
    if (!is_expired && fits(stored(), used < evicts_before ? wanted_room : Amount(), most)) {
      oldest_ = std::min(oldest_, used);
      continue;
    }
    const std::filesystem::path path = file.path;
    std::error_code error;
    if (std::filesystem::remove(path, error))
      evicted[{path.parent_path().parent_path(), is_expired ? "age" : "size"}].add(file.size);
    if (error) continue;
    --stored_entries_;
    stored_bytes_ -= file.size;
  }
  for (const auto& [kind, amount] : evicted) statistics_.evicted(folder_.label_at(kind.first), amount, kind.second);
  if (!evicted.empty()) allowed_at_sweep_ = most;
  added_ = 0;
  due_ = Clock::now() + std::min(lifetime_.value_or(kLongestPause * 4) / 4, kLongestPause);
}

void Evictor::sweep_if_due() {
  if (Clock::now() >= due_) sweep({}, FileTime::max());
}

void Evictor::make_room(uint64_t size, FileTime time_of_use) {
  sweep_if_due();
  const Amount entry{1, size};
  const Amount most = allowed();
  const Amount batch{most.entries / kSweepsPerFill + 1, std::max(most.bytes / kSweepsPerFill, size)};
  const bool is_full = !fits(stored(), entry, most);
  if (fits({}, entry, most) && (added_ + size > batch.bytes || (is_full && oldest_ < time_of_use)))
    sweep(batch, time_of_use);
  if (fits(stored(), entry, allowed())) return;
  if (stored_bytes_ + size > limit_) fail("A text does not fit in {}. Raise --cache-disk.", format_bytes(limit_));
  fail("A text does not fit in the room that the disk has left. Free some, or choose another --cache-dir.");
}

void Evictor::count(uint64_t size, FileTime time_of_use) {
  ++stored_entries_;
  stored_bytes_ += size;
  added_ += size;
  oldest_ = std::min(oldest_, time_of_use);
}

void Evictor::record_exceeded_quota() {
  quota_ = stored_bytes_ - stored_bytes_ / 10;
  quota_ends_ = Clock::now() + kQuotaIsTriedEvery;
}

}  // namespace samovar::disk
