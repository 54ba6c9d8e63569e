#include "convert/pending_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/sizes.h"

namespace samovar {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> path_to_remove;

void remove_and_end(int signal) {
  if (const char* path = path_to_remove.load()) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

void check_room(const fs::path& destination, uint64_t size) {
  std::error_code error;
  const fs::space_info space = fs::space(folder_of(destination), error);
  // A file system that does not know its size reports none.
  if (error || space.capacity == 0 || size <= space.available) return;
  fail("{} needs {} of disk space, but only {} is free there. Make room, or give -o a file on another disk.",
       destination.string(), format_bytes(size), format_bytes(space.available));
}

}  // namespace

void check_destination(const fs::path& destination, IfExists if_exists) {
  std::error_code ignored;
  if (!fs::is_directory(folder_of(destination), ignored)) {
    fail("There is no folder {}. Make it, or give -o another path.", folder_of(destination).string());
  }
  if (!fs::exists(fs::symlink_status(destination, ignored))) return;
  if (!fs::is_regular_file(destination, ignored)) {
    fail("{} is not a regular file. Give -o the name of a file.", destination.string());
  }
  if (if_exists == IfExists::refuse) {
    fail("{} exists. Add --force to replace it, or give -o another name.", destination.string());
  }
}

PendingFile::PendingFile(fs::path destination, IfExists if_exists, uint64_t expected_size)
    : destination_(std::move(destination)),
      if_exists_(if_exists),
      temporary_(fmt::format("{}.{:08x}.partial", destination_.string(), std::random_device()())) {
  check_room(destination_, expected_size);
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_to_write();
  ensure(path_to_remove.exchange(temporary_.c_str()) == nullptr, "one file is pending at a time");
  // What is ignored, as under nohup, stays so.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    earlier_handlers_.emplace_back(signal, std::signal(signal, remove_and_end));
    if (earlier_handlers_.back().second == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  earlier_handlers_.emplace_back(SIGXFSZ, std::signal(SIGXFSZ, SIG_IGN));  // the write then fails, with a message
}

PendingFile::~PendingFile() {
  close(descriptor_);
  unlink(temporary_.c_str());
  path_to_remove = nullptr;
  for (const auto& [signal, handler] : earlier_handlers_) std::signal(signal, handler);
}

void PendingFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write();
    size_ += written;
    bytes = bytes.subspan(written);
  }
}

void PendingFile::pad_to_multiple_of(uint64_t alignment) {
  const uint64_t end = round_up(size_, alignment);
  while (size_ < end) append(std::vector<std::byte>(std::min<uint64_t>(end - size_, kMiB)));
}

void PendingFile::publish() {
  if (fsync(descriptor_) != 0) fail_to_write();
  check_destination(destination_, if_exists_);  // a file may have come meanwhile
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) fail_to_write();
}

void PendingFile::fail_to_write() const {
  const int cause = errno;
  const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  fail("Cannot write {}: {}. {}", destination_.string(), std::strerror(cause),
       full ? "Make room, or give -o a file on another disk." : "Give -o a path where that is possible.");
}

}  // namespace samovar
