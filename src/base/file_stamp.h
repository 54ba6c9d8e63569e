// What tells one state of a file from another, without reading it.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace samovar {

// Whatever writes to a file, or puts another in its place, changes this.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  std::chrono::nanoseconds changed_at{};  // since 1970; 0 if it is not known
  std::chrono::nanoseconds written_at{};  // likewise; renaming or removing the file leaves it as it is
  uint64_t names = 0;                     // its hard links

  bool operator==(const FileStamp&) const = default;
};

// Both are all zeros for a file that cannot be looked at.
FileStamp stamp_of(int descriptor);
FileStamp stamp_of(const std::filesystem::path& path);

// By any process. `descriptor` must be open only for reading. Nothing if the system does not tell, as for the files of
// other users.
std::optional<bool> is_open_for_writing(int descriptor);

}  // namespace samovar
