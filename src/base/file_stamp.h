// Detects that a file has changed from its metadata (stat), without reading it.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace samovar {

// Writing to a file, or replacing it with another, changes its stamp.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  std::chrono::nanoseconds changed_at{};  // ctime, since 1970; 0 if unknown
  std::chrono::nanoseconds written_at{};  // mtime, likewise; renaming or removing the file does not change it
  uint64_t link_count = 0;                // hard links

  bool operator==(const FileStamp&) const = default;
};

// Both return all zeros if stat fails.
FileStamp stamp_of(int descriptor);
FileStamp stamp_of(const std::filesystem::path& path);

// Whether any process has the file open for writing. `descriptor` must be read-only. Returns nullopt if the system
// cannot tell, as for files that another user owns.
std::optional<bool> is_open_for_writing(int descriptor);

}  // namespace samovar
