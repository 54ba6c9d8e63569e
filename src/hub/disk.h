// File system helpers for the Hugging Face cache, which other processes read and write too. Errors name the file, and a
// full disk gets a message of its own.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "base/file_io.h"

namespace samovar::hub {

// Creates the file and its folders if they are absent, and keeps any existing content. Errors go to fail_to_write().
OpenFile open_for_writing(const std::filesystem::path& path);

// A flock() lock, compatible with huggingface_hub's. It is released when the object is destroyed or the process ends.
class FileLock {
 public:
  enum class Kind { shared, exclusive };

  // Blocks until it has the lock. `subject` names what the lock guards, for the log.
  FileLock(const std::filesystem::path& path, Kind kind, std::string_view subject);

 private:
  std::optional<OpenFile> file_;
};

// The size of a regular file, following symlinks. Returns nullopt if there is no such file.
std::optional<uint64_t> size_on_disk(const std::filesystem::path& path);

// A folder's entries, recursively if `descend` is set. Symlinks are not followed. Empty if the folder is absent.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder, bool descend = false);

void make_folders(const std::filesystem::path& path);

// Throws unless the disk that holds `folder`, or would hold it, has room for `bytes`.
void check_disk_space(const std::filesystem::path& folder, uint64_t bytes, std::string_view subject);

[[noreturn]] void fail_to_write(const std::filesystem::path& path, int error_number);

}  // namespace samovar::hub
