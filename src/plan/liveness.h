// Buffer liveness for back ends: when a value has been read for the last time, and a pool that then reuses its buffer.
// Both serve while a plan is lowered to a program, so a step allocates nothing. Neither knows any op by name.
#pragma once

#include <map>
#include <vector>

#include "plan/partition.h"

namespace samovar {

// Counts only the reads by one partition's ops. A value that another side needs must also last until it has been
// copied to the staging buffer, and the back end knows when that happens.
class Liveness {
 public:
  // The plan must outlive this object.
  Liveness(const Plan& plan, const Partition& partition);

  bool is_read_after(ValueId value, size_t op) const { return last_readers_[index_of(value)] > op; }

  // The inputs of `op` that no later op reads, in order. An input that the op names twice is listed once.
  std::vector<ValueId> last_read_by(size_t op) const;

 private:
  const Plan& plan_;
  std::vector<size_t> last_readers_;  // for each value, an op's index; 0 if none reads it (op 0 has no inputs)
};

// Free lists of scratch buffers, by size. A buffer is reused only for its own size. The one that was released last is
// reused first, since it is the most likely to be in the processor's cache.
template <class Buffer>
class BufferPool {
 public:
  // Calls `allocate()` if no buffer of this size is free.
  template <class Allocate>
  Buffer take(size_t size, const Allocate& allocate) {
    std::vector<Buffer>& free = free_[size];
    if (free.empty()) return allocate();
    const Buffer buffer = free.back();
    free.pop_back();
    return buffer;
  }

  void release(size_t size, Buffer buffer) { free_[size].push_back(buffer); }

 private:
  std::map<size_t, std::vector<Buffer>> free_;
};

}  // namespace samovar
