// A whole file, mapped read-only. Another program may overwrite or cut it at any time. Reading stays safe, but gives
// other bytes, so whoever relies on what it has read asks is_overwritten() afterwards.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>

#include "base/file_stamp.h"
#include "base/mapping_guard.h"

namespace samovar {

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }
  const FileStamp& stamp() const { return stamp_; }  // from when it was opened

  // Whether it has been written to or cut since it was opened, or could not be read. Renaming or removing it does not
  // count. Once true, it stays so. It takes one system call, and any thread may ask.
  bool is_overwritten() const;

  // Whether a read has found a part of the file gone. All its bytes are then zeros.
  bool has_lost_bytes() const { return guard_ && guard_->has_faulted(); }

  // Whether another program seems to be in the middle of writing it. It may wait a fraction of a second to see.
  bool is_being_written() const;

  // Takes `part` out of the process's resident memory. It stays readable. A part of another file is ignored.
  void release(std::span<const std::byte> part) const;

 private:
  size_t hash_of_samples() const;

  std::span<const std::byte> bytes_;
  int descriptor_;
  FileStamp stamp_;
  std::optional<MappingGuard> guard_;  // unless it is empty
  size_t samples_hash_;
  mutable std::atomic<std::chrono::nanoseconds> harmless_change_at_;  // the last that left the content as it was
  mutable std::atomic<bool> is_overwritten_ = false;
};

}  // namespace samovar
