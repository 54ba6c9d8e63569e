// Routes the program's allocations through base/heap.h, which enforces per-thread heap limits. The other forms of new
// and delete call these.
#include "base/heap.h"

#ifndef SAMOVAR_SANITIZED  // a sanitizer has operators of its own
void* operator new(size_t size) { return samovar::allocate_on_heap(size); }
void operator delete(void* block) noexcept { samovar::free_on_heap(block); }
void operator delete(void* block, size_t /*size*/) noexcept { samovar::free_on_heap(block); }
#endif
