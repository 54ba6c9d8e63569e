// Keeps a cache within its size and its lifetime, and leaves room on its disk. There is no index to load or to corrupt:
// a sweep lists the files. Between sweeps it counts only this process's writes, so each further process can overrun the
// size by a sixteenth. The disk's free space is asked for before each write.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/sizes.h"
#include "cache/disk/cache_folder.h"

namespace samovar::disk {

constexpr uint64_t kUsualLimit = 32 * kGiB;

// One thread at a time may sweep.
class Sweeper {
 public:
  // Without a limit it has the usual one, unless it finds that another process has allowed much more.
  Sweeper(const CacheFolder& folder, std::optional<uint64_t> limit, Lifetime lifetime, Statistics& statistics)
      : folder_(folder),
        limit_(limit.value_or(kUsualLimit)),
        limit_is_chosen_(limit.has_value()),
        lifetime_(lifetime),
        statistics_(statistics) {}

  void sweep_if_due();

  // Evicts only what was used before the new entry. Throws if that leaves no room for it.
  void make_room(uint64_t size, FileTime time_of_use);
  void count(uint64_t size, FileTime time_of_use);

  // A quota does not show in the disk's free space. This takes the present size as a little too large, for a while.
  void note_exceeded_quota();

  // For any thread.
  uint64_t stored_bytes() const { return stored_bytes_; }
  uint64_t limit() const { return allowed_bytes_; }  // as far as the disk has room
  void give_up() { gives_up_ = true; }

 private:
  using Clock = std::chrono::steady_clock;

  Amount stored() const { return {stored_entries_, stored_bytes_}; }
  Amount allowed();
  std::vector<StoredFile> list_oldest_first() const;
  void choose_limit();
  void sweep(Amount wanted_room, FileTime evicts_before);

  const CacheFolder& folder_;
  uint64_t limit_;
  bool limit_is_chosen_;
  Lifetime lifetime_;
  Statistics& statistics_;
  std::atomic<uint64_t> allowed_bytes_ = limit_;
  std::atomic<uint64_t> stored_bytes_ = 0;
  uint64_t stored_entries_ = 0;
  uint64_t added_ = 0;                 // since the last sweep
  FileTime oldest_ = FileTime::min();  // of the entries that can be removed
  Amount allowed_at_sweep_;
  uint64_t quota_ = 0;
  Clock::time_point quota_ends_;
  bool has_reported_disk_ = false;
  Clock::time_point due_;
  std::atomic<bool> gives_up_ = false;
};

}  // namespace samovar::disk
