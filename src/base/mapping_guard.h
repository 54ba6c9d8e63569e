// Keeps the process alive when a mapped file shrinks or its disk fails. Reading a page that has gone raises SIGBUS; a
// guarded mapping then turns into zeros, and its guard tells so. Any other SIGBUS goes where it went before, and the
// handler is removed with the last guard.
#pragma once

#include <cstddef>
#include <span>

namespace samovar {

struct GuardedRange;

class MappingGuard {
 public:
  // The guard must end before the mapping does.
  explicit MappingGuard(std::span<const std::byte> mapping);
  ~MappingGuard();
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;

  bool has_faulted() const;

 private:
  GuardedRange* range_;
};

}  // namespace samovar
