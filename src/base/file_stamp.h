// What tells one state of a file from another, without reading it.
#pragma once

#include <chrono>
#include <cstdint>

namespace samovar {

// Whatever writes to a file, or puts another in its place, changes this.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  std::chrono::nanoseconds changed_at{};  // since 1970; 0 if it is not known
  std::chrono::nanoseconds written_at{};  // likewise; renaming or removing the file leaves it as it is
};

FileStamp stamp_of(int descriptor);

}  // namespace samovar
