// Platform-specific: systems name stat's nanosecond timestamps differently, and only Linux has file leases.
#include "base/file_stamp.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#ifdef F_SETLEASE
#include <sys/vfs.h>
#endif

namespace samovar {
namespace {

FileStamp stamp_from(const struct stat& status) {
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
  const timespec written = status.st_mtimespec;
#else
  const timespec changed = status.st_ctim;
  const timespec written = status.st_mtim;
#endif
  const auto duration_of = [](timespec time) {
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  return {static_cast<uint64_t>(status.st_dev),
          status.st_ino,
          static_cast<uint64_t>(status.st_size),
          duration_of(changed),
          duration_of(written),
          status.st_nlink};
}

}  // namespace

FileStamp stamp_of(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? stamp_from(status) : FileStamp();
}

FileStamp stamp_of(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? stamp_from(status) : FileStamp();
}

// Linux refuses a read lease while any process has the file open for writing. A writer that opens the file during our
// brief lease triggers a signal, so SIGURG is chosen, which is ignored by default.
std::optional<bool> is_open_for_writing([[maybe_unused]] int descriptor) {
#ifdef F_SETLEASE
  if (fcntl(descriptor, F_SETSIG, SIGURG) != 0) return std::nullopt;
  if (fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0) {
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return false;
  }
  // Network file systems refuse leases with the same error, for reasons of their own.
  struct statfs volume {};
  if (errno != EAGAIN || fstatfs(descriptor, &volume) != 0) return std::nullopt;
  constexpr std::array<uint32_t, 3> kNfsAndSmb{0x6969, 0xFF534D42, 0xFE534D42};
  if (std::ranges::count(kNfsAndSmb, static_cast<uint32_t>(volume.f_type)) == 0) return true;
#endif
  return std::nullopt;
}

}  // namespace samovar
