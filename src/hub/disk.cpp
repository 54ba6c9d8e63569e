#include "hub/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "base/sizes.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

int open_for_writing(const fs::path& path) {
  make_folders(path.parent_path());
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to_write(path, errno);
  return descriptor;
}

bool is_unlinked(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && status.st_nlink == 0;
}

}  // namespace

GrowingFile::GrowingFile(fs::path path)
    : path_(std::move(path)), descriptor_(open_for_writing(path_)), size_(size_on_disk(path_).value_or(0)) {}

GrowingFile::~GrowingFile() { close(descriptor_); }

// Some network file systems grant every lock. Writing at positions makes two writers of one file harmless there.
void GrowingFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write(path_, errno);
    size_ += written;
    bytes.remove_prefix(written);
  }
}

void GrowingFile::publish(const fs::path& destination) {
  if (fsync(descriptor_) != 0) fail_to_write(path_, errno);
  make_folders(destination.parent_path());
  if (rename(path_.c_str(), destination.c_str()) != 0) fail_to_write(destination, errno);
}

FileLock::FileLock(const fs::path& path, Kind kind, std::string_view subject) {
  const int operation = kind == Kind::shared ? LOCK_SH : LOCK_EX;
  // Python's filelock may delete the lock file when it unlocks, and a lock on a deleted file excludes nobody.
  do {
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open_for_writing(path);
    int result = flock(descriptor_, operation | LOCK_NB);
    if (result != 0 && errno == EWOULDBLOCK) log_info("Waiting for another process that is working on {}.", subject);
    if (result != 0) {
      do result = flock(descriptor_, operation);
      while (result != 0 && errno == EINTR);
    }
    if (result != 0) {
      log_warning("Cannot lock {}: {}. Do not download it from two processes at once.", subject, std::strerror(errno));
    }
  } while (is_unlinked(descriptor_));
}

FileLock::~FileLock() { close(descriptor_); }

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
