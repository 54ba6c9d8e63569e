// LRU eviction for the disk cache: enforces its size limit and its entries' lifetime, and leaves room on the disk.
//
// There is no index to load or to corrupt: a "sweep" lists all files and removes the oldest. Between sweeps only this
// process's writes are counted, so each further process can overrun the limit by a sixteenth. The disk's free space is
// checked before each write.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/sizes.h"
#include "cache/disk/cache_folder.h"

namespace samovar::disk {

constexpr uint64_t kDefaultLimit = 32 * kGiB;

// One thread at a time may sweep.
class Evictor {
 public:
  // Without `limit`, the limit is kDefaultLimit. If the folder already holds over a quarter more than that, another
  // process must have allowed it, and its present size becomes the limit.
  Evictor(const CacheFolder& folder, std::optional<uint64_t> limit, Lifetime lifetime, Statistics& statistics)
      : folder_(folder),
        limit_(limit.value_or(kDefaultLimit)),
        limit_is_chosen_(limit.has_value()),
        lifetime_(lifetime),
        statistics_(statistics) {}

  void sweep_if_due();

  // Makes room for a new entry, evicting only entries used before `time_of_use`. Throws if that is not enough.
  void make_room(uint64_t size, FileTime time_of_use);
  void count(uint64_t size, FileTime time_of_use);

  // A disk quota does not show in the free space. After hitting one, this lowers the limit to nine tenths of the
  // present size, for ten minutes.
  void record_exceeded_quota();

  // These three are thread-safe.
  uint64_t stored_bytes() const { return stored_bytes_; }
  uint64_t limit() const { return allowed_bytes_; }  // lowered to what the disk has room for
  void stop() { is_stopping_ = true; }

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
  uint64_t added_ = 0;                 // bytes written since the last sweep
  FileTime oldest_ = FileTime::min();  // the earliest last use among the remaining entries
  Amount allowed_at_sweep_;
  uint64_t quota_ = 0;
  Clock::time_point quota_ends_;
  bool has_reported_disk_ = false;
  Clock::time_point due_;
  std::atomic<bool> is_stopping_ = false;
};

}  // namespace samovar::disk
