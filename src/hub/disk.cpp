#include "hub/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "base/sizes.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

bool is_unlinked(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && status.st_nlink == 0;
}

}  // namespace

OpenFile open_for_writing(const fs::path& path) {
  make_folders(path.parent_path());
  return {path, O_RDWR | O_CREAT, 0666, fail_to_write};
}

FileLock::FileLock(const fs::path& path, Kind kind, std::string_view subject) {
  const int operation = kind == Kind::shared ? LOCK_SH : LOCK_EX;
  int descriptor = -1;
  // Python's filelock may delete the lock file when it unlocks, and a lock on a deleted file excludes nobody.
  do {
    descriptor = file_.emplace(open_for_writing(path)).descriptor();
    int result = flock(descriptor, operation | LOCK_NB);
    if (result != 0 && errno == EWOULDBLOCK) log_info("Waiting for another process that is working on {}.", subject);
    if (result != 0) {
      do result = flock(descriptor, operation);
      while (result != 0 && errno == EINTR);
    }
    if (result != 0) {
      log_warning("Cannot lock {}: {}. Do not download it from two processes at once.", subject, std::strerror(errno));
    }
  } while (is_unlinked(descriptor));
}

std::optional<uint64_t> size_on_disk(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

std::vector<fs::path> entries_of(const fs::path& folder, bool descend) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    paths.push_back(at->path());
    if (!descend) at.disable_recursion_pending();
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
    fail("Cannot read {}: {}.", folder.string(), error.message());
  }
  return paths;
}

void make_folders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to_write(path, error.value());
}

void check_disk_space(const fs::path& folder, uint64_t bytes, std::string_view subject) {
  std::error_code error;
  fs::path present = folder;
  while (!fs::exists(present, error) && present.has_relative_path()) present = present.parent_path();
  const fs::space_info space = fs::space(present, error);
  // A file system that does not know its size reports a capacity of 0.
  if (error || space.capacity == 0 || bytes <= space.available) return;
  fail("{} needs {} of disk space, but {} has {} free. Make room, or set HF_HUB_CACHE to a folder on another disk.",
       subject, format_bytes(bytes), present.string(), format_bytes(space.available));
}

void fail_to_write(const fs::path& path, int error_number) {
  if (error_number == ENOSPC || error_number == EDQUOT) {
    fail("The disk is full: cannot write {}. Make room and try again; the download goes on where it stopped.",
         path.string());
  }
  fail("Cannot write {}: {}. Set HF_HUB_CACHE to a folder where that is possible.", path.string(),
       std::strerror(error_number));
}

}  // namespace samovar::hub
