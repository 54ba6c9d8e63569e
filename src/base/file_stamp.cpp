// A platform file: systems name the precise time of a file's last change differently.
#include "base/file_stamp.h"

#include <sys/stat.h>

namespace samovar {

FileStamp stamp_of(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return {};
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
  return {static_cast<uint64_t>(status.st_dev), status.st_ino, static_cast<uint64_t>(status.st_size),
          duration_of(changed), duration_of(written)};
}

}  // namespace samovar
