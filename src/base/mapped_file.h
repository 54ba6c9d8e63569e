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

  // Takes `part` out of the process's resident memory. It stays readable. A part of another file is ignored.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<const std::byte> bytes_;
  FileStamp stamp_;
};

}  // namespace samovar
