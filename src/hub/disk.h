// Writing files that other processes read and write too. Failures name the file, and a full disk says so.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace samovar::hub {

// A file that is written from where it ended when it was opened. It is made, with its folders, if it is absent.
class GrowingFile {
 public:
  explicit GrowingFile(std::filesystem::path path);
  ~GrowingFile();
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  // Moves it to `destination` once its bytes are on the disk, so that a power cut leaves all of it there or nothing.
  void publish(const std::filesystem::path& destination);

 private:
  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_;
};

// An flock, as huggingface_hub takes it. It ends with the object or the process.
class FileLock {
 public:
  enum class Kind { shared, exclusive };

  // Waits for it. `subject` is what it guards, for the log.
  FileLock(const std::filesystem::path& path, Kind kind, std::string_view subject);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_ = -1;
};

// Of a regular file, through links. Nothing if there is none.
std::optional<uint64_t> size_on_disk(const std::filesystem::path& path);

// A folder's entries, or with `descend` those of its subfolders too. Links are not followed. Empty if it is absent.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder, bool descend = false);

void make_folders(const std::filesystem::path& path);

// Throws unless the disk that holds `folder`, or would hold it, has room for `bytes`.
void check_disk_space(const std::filesystem::path& folder, uint64_t bytes, std::string_view subject);

[[noreturn]] void fail_to_write(const std::filesystem::path& path, int error_number);

}  // namespace samovar::hub
