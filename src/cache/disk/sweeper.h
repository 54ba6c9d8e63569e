// Keeps a cache within its size and its lifetime. There is no index to load or to corrupt: a sweep lists the files.
// Between sweeps it counts only this process's writes, so each further process can overrun the size by a sixteenth.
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
  Sweeper(const CacheFolder& folder, std::optional<uint64_t> limit, Lifetime lifetime, Ledger& ledger)
      : folder_(folder),
        limit_(limit.value_or(kUsualLimit)),
        limit_is_chosen_(limit.has_value()),
        lifetime_(lifetime),
        ledger_(ledger) {}

  void sweep_if_due();

  // Evicts only what was used before the new entry. Returns whether there is room.
  bool make_room(uint64_t size, FileTime time_of_use);
  void count(uint64_t size) { stored_ += size, added_ += size; }

  // For any thread.
  uint64_t stored_bytes() const { return stored_; }
  uint64_t limit() const { return limit_; }
  void give_up() { gives_up_ = true; }

 private:
  void sweep(uint64_t wanted_room, FileTime evicts_before);

  const CacheFolder& folder_;
  std::atomic<uint64_t> limit_;
  bool limit_is_chosen_;
  Lifetime lifetime_;
  Ledger& ledger_;
  std::atomic<uint64_t> stored_ = 0;
  uint64_t added_ = 0;                 // since the last sweep
  FileTime oldest_ = FileTime::min();  // that it left
  std::chrono::steady_clock::time_point due_;
  std::atomic<bool> gives_up_ = false;
};

}  // namespace samovar::disk
