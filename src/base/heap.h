// A per-thread limit on heap memory. It bounds work on a client's input without predicting what the work will allocate.
//
// Limits apply only in a program whose operator new calls allocate_on_heap(). The samovar executable's does; the shared
// library's does not.
#pragma once

#include <cstddef>
#include <functional>
#include <new>

#include "base/sizes.h"

namespace samovar {

class HeapLimitReached : public std::bad_alloc {
 public:
  explicit HeapLimitReached(size_t bytes) : wanted(bytes) {}

  size_t wanted;  // the total that the thread would have held
};

// While a HeapLimit exists, its thread's allocations count against it instead of any enclosing HeapLimit.
class HeapLimit {
 public:
  static constexpr size_t kStep = 16 * kKiB;

  // Suspends the enclosing limit, for data that outlives the request or is shared between threads.
  HeapLimit() : HeapLimit(nullptr) {}

  // `allows` is called with the new total, rounded up to a multiple of kStep, whenever the thread is about to exceed
  // what has been allowed so far. It must not allocate. If it returns false, the allocation throws HeapLimitReached.
  explicit HeapLimit(std::function<bool(size_t bytes)> allows);
  HeapLimit(const HeapLimit&) = delete;
  HeapLimit& operator=(const HeapLimit&) = delete;
  ~HeapLimit();

  // Counts memory that will be allocated later against the thread's limit, if it has one.
  static void claim(size_t bytes);

  size_t held() const { return held_; }

 private:
  friend void* allocate_on_heap(size_t size);
  friend void free_on_heap(void* block) noexcept;

  bool make_room(size_t bytes);

  std::function<bool(size_t bytes)> allows_;
  HeapLimit* outer_;
  size_t held_ = 0;
  size_t allowed_ = 0;
};

void* allocate_on_heap(size_t size);
void free_on_heap(void* block) noexcept;

// Sets aside an emergency reserve, unless there is one already. When malloc fails, a thread with a HeapLimit throws at
// once, and any other thread frees the reserve and tries again.
void keep_spare_memory();

// Tunes malloc to retain little freed memory. Call it before starting threads.
void keep_heap_small();

// Gives the heap's free pages back to the system.
void trim_heap();

}  // namespace samovar
