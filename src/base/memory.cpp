#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "base/platform.h"
#include "base/remedy.h"
#include "base/sizes.h"
#include "base/transient_error.h"

namespace samovar {

Region::Region(size_t size) : mapped_size_(std::min(size, SIZE_MAX - kHugePage) + kHugePage) {
  mapping_ = mmap(nullptr, mapped_size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping_ == MAP_FAILED) {
    fail_transient("Cannot reserve {} of memory ({}). Use a smaller model or context, or lower {}.", format_bytes(size),
                   std::strerror(errno), remedy("--cache-ram", "'memory'"));
  }
  const auto address = reinterpret_cast<uintptr_t>(mapping_);
  start_ = static_cast<std::byte*>(mapping_) + (round_up(address, kHugePage) - address);
  prefer_huge_pages(start_, size);
}

Region::~Region() { munmap(mapping_, mapped_size_); }

void Region::release(size_t offset, size_t size) const {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t begin = round_up(offset, page);
  const size_t end = (offset + size) / page * page;
  if (begin < end) madvise(start_ + begin, end - begin, MADV_DONTNEED);
}

}  // namespace samovar
