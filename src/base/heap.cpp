#include "base/heap.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <utility>

#ifdef __APPLE__
#include <malloc/malloc.h>
#else
#include <malloc.h>
#endif

namespace samovar {
namespace {

constexpr size_t kSpareMemory = 16 * kMiB;  // address space only; it is never written

// Code that updates a shared data structure makes small allocations, and should not be interrupted by an exception. So
// small blocks may exceed the limit by kSmallBlockAllowance, and the allocation that fails is nearly always a large
// one.
constexpr size_t kSmallBlock = kKiB;
constexpr size_t kSmallBlockAllowance = 64 * kKiB;

thread_local HeapLimit* current_heap_limit = nullptr;
std::atomic<void*> spare_memory = nullptr;

// The block's size, including the allocator's header.
size_t size_on_heap(void* block) {
#ifdef __APPLE__
  return malloc_size(block);
#else
  return malloc_usable_size(block) + sizeof(size_t);
#endif
}

}  // namespace

HeapLimit::HeapLimit(std::function<bool(size_t bytes)> allows)
    : allows_(std::move(allows)), outer_(std::exchange(current_heap_limit, allows_ ? this : nullptr)) {}

HeapLimit::~HeapLimit() { current_heap_limit = outer_; }

bool HeapLimit::make_room(size_t bytes) {
  if (held_ + bytes <= allowed_) return true;
  const size_t wanted = round_up(held_ + bytes, kStep);
  if (!allows_(wanted)) return false;
  allowed_ = wanted;
  return true;
}

void HeapLimit::claim(size_t bytes) {
  HeapLimit* limit = current_heap_limit;
  if (limit == nullptr) return;
  if (!limit->make_room(bytes)) throw HeapLimitReached(limit->held_ + bytes);
  limit->held_ += bytes;
}

void* allocate_on_heap(size_t size) {
  size = std::max<size_t>(size, 1);
  HeapLimit* limit = current_heap_limit;
  if (limit != nullptr && !limit->make_room(size) && std::uncaught_exceptions() == 0) {
    const size_t wanted = limit->held_ + size;
    if (size > kSmallBlock || wanted > limit->allowed_ + kSmallBlockAllowance) throw HeapLimitReached(wanted);
  }
  void* block = std::malloc(size);
  if (block == nullptr && limit == nullptr) {
    std::free(spare_memory.exchange(nullptr));
    block = std::malloc(size);
  }
  if (block == nullptr) throw std::bad_alloc();
  if (limit != nullptr) limit->held_ += size_on_heap(block);
  return block;
}

void free_on_heap(void* block) noexcept {
  HeapLimit* limit = current_heap_limit;
  if (limit != nullptr && block != nullptr) limit->held_ -= std::min(limit->held_, size_on_heap(block));
  std::free(block);
}

void keep_spare_memory() {
  if (spare_memory.load() == nullptr) std::free(spare_memory.exchange(std::malloc(kSpareMemory)));
}

// By default glibc makes eight arenas per core, and each keeps freed blocks of up to 32 MiB.
void keep_heap_small() {
#ifdef __GLIBC__
  constexpr int kArenas = 4;
  constexpr int kLargestKeptBlock = 256 * kKiB;
  mallopt(M_ARENA_MAX, kArenas);
  mallopt(M_MMAP_THRESHOLD, kLargestKeptBlock);
#endif
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace samovar
