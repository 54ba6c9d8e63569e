#include "base/file_io.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/file_error.h"

namespace samovar {

OpenFile::OpenFile(std::filesystem::path path, int flags, mode_t mode, ErrorHandler on_error)
    : path_(std::move(path)), on_error_(std::move(on_error)), number_(open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (number_ < 0) fail_to("open", path_);
}

OpenFile::OpenFile(OpenFile&& other) noexcept
    : path_(std::move(other.path_)), on_error_(std::move(other.on_error_)), number_(std::exchange(other.number_, -1)) {}

OpenFile::~OpenFile() {
  if (number_ >= 0) close(number_);
}

std::string OpenFile::read(size_t most) const {
  std::string bytes(most, '\0');
  size_t size = 0;
  while (size < most) {
    const ssize_t count = ::read(number_, bytes.data() + size, most - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read", path_);
    size += std::max<ssize_t>(count, 0);
  }
  bytes.resize(size);
  return bytes;
}

void OpenFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to("write", path_);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

uint64_t OpenFile::size() const {
  struct stat status {};
  if (fstat(number_, &status) != 0) fail_to("measure", path_);
  return status.st_size;
}

void OpenFile::lock() const {
  while (flock(number_, LOCK_EX) != 0) {
    if (errno != EINTR) fail_to("lock", path_);
  }
}

bool OpenFile::is_in_place() const {
  struct stat own {};
  struct stat named {};
  return fstat(number_, &own) == 0 && stat(path_.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

void OpenFile::fail_to(std::string_view action, const std::filesystem::path& path) const {
  const int cause = errno;
  if (on_error_) on_error_(path, cause);
  throw FileError(cause, fmt::format("Cannot {} {}: {}.", action, path.string(), std::strerror(cause)));
}

// Seeks instead of using O_APPEND. Some network file systems grant every lock, so two processes may download into one
// file; each then writes the same bytes at the same offsets, which is harmless.
AtomicFile::AtomicFile(OpenFile temporary, IfUnfinished if_unfinished)
    : OpenFile(std::move(temporary)), removes_temporary_(if_unfinished == IfUnfinished::remove) {
  if (lseek(descriptor(), 0, SEEK_END) < 0) fail_to("write", path());
}

AtomicFile::~AtomicFile() {
  if (removes_temporary_) unlink(path().c_str());
}

uint64_t AtomicFile::position() const { return lseek(descriptor(), 0, SEEK_CUR); }

void AtomicFile::commit(const std::filesystem::path& destination, const WriteOptions& options) {
  if (options.is_durable && fsync(descriptor()) != 0) fail_to("write", path());
  if (options.before_rename) options.before_rename(path());
  // Unlike rename(), link() never replaces a file. It leaves the temporary name for the destructor to remove.
  const int result = (options.replaces ? std::rename : link)(path().c_str(), destination.c_str());
  if (result != 0 && (options.replaces || errno != EEXIST)) fail_to("write", destination);
  removes_temporary_ = !options.replaces;
}

}  // namespace samovar
