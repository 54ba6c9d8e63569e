// Large zeroed allocations from anonymous mmap. Physical memory is committed only when a page is first written.
#pragma once

#include <cstddef>
#include <span>

namespace samovar {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

// A block of memory that is aligned for huge pages, and backed by them where the system allows.
class Region {
 public:
  explicit Region(size_t size);
  ~Region();
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  template <class T = std::byte>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(start_ + offset);
  }

  std::span<std::byte> bytes() const { return {start_, mapped_size_ - kHugePage}; }

  // Returns to the system the OS pages that lie entirely within the range. Their content is then unspecified.
  void release(size_t offset, size_t size) const;

 private:
  void* mapping_;
  size_t mapped_size_;
  std::byte* start_;
};

}  // namespace samovar
