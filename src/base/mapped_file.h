// A whole file, mapped read-only.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "base/file_stamp.h"

namespace samovar {

class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }
  const FileStamp& stamp() const { return stamp_; }  // from when it was opened

  // Whether it has been written to since. Its bytes are then others, and reading them may end the process.
  bool is_overwritten() const;

  // Takes `part` out of the process's resident memory. It stays readable. A part of another file is ignored.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<const std::byte> bytes_;
  int descriptor_;
  FileStamp stamp_;
};

}  // namespace samovar
