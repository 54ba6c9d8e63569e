// A whole file, mapped read-only. Another program may overwrite or cut it at any time. Reading stays safe, but gives
// other bytes, so whoever relies on what it has read asks is_overwritten() afterwards.
#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>

#include "base/file_stamp.h"
#include "base/mapping_guard.h"
#include "base/private_files.h"
#include "base/write_watch.h"

namespace samovar {

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }
  const FileStamp& stamp() const { return stamp_; }  // from when it was opened

  // Whether it has been written to or cut since it was opened, or could not be read. Removing it does not count, nor
  // does renaming it where a WriteWatch works. Once true, it stays so. It takes one system call, and any thread may
  // ask.
  bool is_overwritten() const;

  // Whether a read has found a part of the file gone. All its bytes are then zeros.
  bool has_lost_bytes() const { return guard_ && guard_->has_faulted(); }

  // Whether another program seems to be in the middle of writing it. It may wait a fraction of a second to see.
  bool is_being_written() const;

  // Takes `part` out of the process's resident memory. It stays readable. A part of another file is ignored.
  void release(std::span<const std::byte> part) const;

 private:
  const OpenFile file_;
  const WriteWatch watch_{file_.descriptor()};
  const FileStamp stamp_ = stamp_of(file_.descriptor());
  std::span<const std::byte> bytes_;
  std::optional<MappingGuard> guard_;  // unless it is empty
  mutable std::mutex mutex_;
  mutable FileStamp last_stamp_ = stamp_;  // that is_overwritten() has judged
  mutable bool is_overwritten_ = false;
};

}  // namespace samovar
