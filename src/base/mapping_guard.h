// Keeps the process alive when a mapped file is truncated or its disk fails. Reading a page that is gone raises SIGBUS.
// For a guarded mapping, the handler replaces the whole mapping with zeros and sets has_faulted(). Any other SIGBUS
// goes to the previous handler. The handler is removed when the last guard is destroyed.
#pragma once

#include <cstddef>
#include <span>

namespace samovar {

struct GuardedRange;

class MappingGuard {
 public:
  // The guard must be destroyed before the mapping is unmapped.
  explicit MappingGuard(std::span<const std::byte> mapping);
  ~MappingGuard();
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;

  bool has_faulted() const;

 private:
  GuardedRange* range_;
};

}  // namespace samovar
