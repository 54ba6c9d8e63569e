#include "convert/pending_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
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

OpenFile create_partial_file(const fs::path& destination) {
  const auto fail_to_write = [destination](const fs::path& /*temporary*/, int cause) {
    const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    fail("Cannot write {}: {}. {}", destination.string(), std::strerror(cause),
         full ? "Make room, or give -o a file on another disk." : "Give -o a path where that is possible.");
  };
  const std::string name = fmt::format("{}.{:08x}.partial", destination.string(), std::random_device()());
  return {name, O_WRONLY | O_CREAT | O_EXCL, 0666, fail_to_write};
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

void check_disk_space(const fs::path& destination, uint64_t size) {
  std::error_code error;
  const fs::space_info space = fs::space(folder_of(destination), error);
  // A file system that does not know its size reports a capacity of 0.
  if (error || space.capacity == 0 || size <= space.available) return;
  fail("{} needs {} of disk space, but only {} is free there. Make room, or give -o a file on another disk.",
       destination.string(), format_bytes(size), format_bytes(space.available));
}

PendingFile::PendingFile(const fs::path& destination, IfExists if_exists)
    : AtomicFile(create_partial_file(destination)), destination_(destination), if_exists_(if_exists) {
  ensure(path_to_remove.exchange(path().c_str()) == nullptr, "one file is pending at a time");
  // A signal that is ignored, as under nohup, stays ignored.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    earlier_handlers_.emplace_back(signal, std::signal(signal, remove_and_end));
    if (earlier_handlers_.back().second == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  // With SIGXFSZ ignored, exceeding the file size limit is a write error, which gets a message.
  earlier_handlers_.emplace_back(SIGXFSZ, std::signal(SIGXFSZ, SIG_IGN));
}

PendingFile::~PendingFile() {
  unlink(path().c_str());  // ~AtomicFile() would do it only after the handlers are gone
  path_to_remove = nullptr;
  for (const auto& [signal, handler] : earlier_handlers_) std::signal(signal, handler);
}

void PendingFile::pad_to_multiple_of(uint64_t alignment) {
  const uint64_t end = round_up(position(), alignment);
  while (position() < end) append(std::vector<std::byte>(std::min<uint64_t>(end - position(), kMiB)));
}

void PendingFile::publish() {
  // Another program may have created the destination since it was first checked.
  const auto check_again = [this](const fs::path& /*temporary*/) { check_destination(destination_, if_exists_); };
  commit(destination_, {.is_durable = true, .before_rename = check_again});
}

}  // namespace samovar
