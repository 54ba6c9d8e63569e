#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <functional>

#include "base/error.h"

namespace samovar {

MappedFile::MappedFile(const std::filesystem::path& path) {
  // O_NONBLOCK, or opening a pipe by mistake would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("Cannot open {}: {}.", path.string(), std::strerror(errno));
  struct stat status {};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* start = regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  stamp_ = stamp_of(descriptor);
  if (!regular || start == MAP_FAILED) close(descriptor);
  if (!regular) fail("{} is not a regular file.", path.string());
  if (start == MAP_FAILED) fail("Cannot map {}: {}.", path.string(), std::strerror(cause));
  bytes_ = {static_cast<const std::byte*>(start), size};
  descriptor_ = descriptor;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  close(descriptor_);
}

bool MappedFile::is_overwritten() const {
  const FileStamp now = stamp_of(descriptor_);
  return now.size != stamp_.size || now.written_at != stamp_.written_at;
}

void MappedFile::release(std::span<const std::byte> part) const {
  const std::less<> before;
  if (part.empty() || bytes_.empty()) return;
  if (before(part.data(), bytes_.data()) || before(&bytes_.back(), &part.back())) return;
  const size_t slack = static_cast<size_t>(part.data() - bytes_.data()) % static_cast<size_t>(getpagesize());
  madvise(const_cast<std::byte*>(part.data()) - slack, part.size() + slack, MADV_DONTNEED);
}

}  // namespace samovar
