// Limits what one thread takes from the heap, so that the cost of work on a client's input need not be foreseen.
// It counts only in a program whose operator new calls allocate_on_heap(), as samovar's does. The library's does not.
#pragma once

#include <cstddef>
#include <functional>
#include <new>

#include "base/sizes.h"

namespace samovar {

class HeapLimitReached : public std::bad_alloc {
 public:
  explicit HeapLimitReached(size_t bytes) : wanted(bytes) {}

  size_t wanted;  // in all
};

// While it lives, its thread's allocations count against it, and no longer against an outer one.
class HeapLimit {
 public:
  static constexpr size_t kStep = 16 * kKiB;

  // No limit, for work on things that outlive the input or that threads share.
  HeapLimit() : HeapLimit(nullptr) {}

  // `allows` is asked, in multiples of kStep, whenever the thread is about to hold more than it has allowed so far.
  // It must not allocate. If it declines, the allocation throws HeapLimitReached.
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

// Sets a little memory aside, unless that has been done. When the system refuses an allocation, a thread with a limit
// fails at once, and any other thread gets this memory first.
void keep_spare_memory();

// Makes the allocator keep little of what is freed. Call it before threads start.
void keep_heap_small();

// Gives the heap's free pages back to the system.
void trim_heap();

}  // namespace samovar
