// A platform file: systems name the precise time of a file's last change differently.
#include "base/file_stamp.h"

#include <sys/stat.h>

namespace samovar {

FileStamp stamp_of(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return {};
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return {static_cast<uint64_t>(status.st_dev), status.st_ino, static_cast<uint64_t>(status.st_size),
          std::chrono::seconds(changed.tv_sec) + std::chrono::nanoseconds(changed.tv_nsec)};
}

}  // namespace samovar
