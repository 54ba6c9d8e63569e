// Large blocks of zeroed memory that cost nothing until they are written.
#pragma once

#include <cstddef>

namespace samovar {

constexpr size_t kCacheLine = 64;

// Aligned for, and where the system allows placed on, huge pages.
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

  // Gives back the system's pages that lie wholly in the range. Their content is then unspecified.
  void release(size_t offset, size_t size) const;

 private:
  void* mapping_;
  size_t mapped_size_;
  std::byte* start_;
};

}  // namespace samovar
