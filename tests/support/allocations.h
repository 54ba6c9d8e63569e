// Replaces operator new and delete, so that a test can count allocations or make them fail. Only one source file of a
// program may include this.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace samovar::test {

// Totals over all threads, since the program began or the test reset them.
struct Allocations {
  std::atomic<size_t> count = 0;
  std::atomic<size_t> requested_bytes = 0;
  std::atomic<size_t> held_bytes = 0;  // with the allocator's rounding
  bool (*fails)() = nullptr;           // if it returns true, the allocation fails
};

inline constinit Allocations allocations;

}  // namespace samovar::test

// If these are inlined, g++ warns of a mismatched new and delete.
// NOLINTBEGIN(misc-definitions-in-headers): a replacement may not be inline
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  samovar::test::Allocations& all = samovar::test::allocations;
  if (all.fails != nullptr && all.fails()) return nullptr;
  void* block = std::malloc(std::max<size_t>(size, 1));
  ++all.count;
  all.requested_bytes += size;
  all.held_bytes += malloc_usable_size(block);
  return block;
}

[[gnu::noinline]] void* operator new(size_t size) {
  if (void* block = operator new(size, std::nothrow)) return block;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  samovar::test::allocations.held_bytes -= malloc_usable_size(block);
  std::free(block);
}

[[gnu::noinline]] void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }
// NOLINTEND(misc-definitions-in-headers)
