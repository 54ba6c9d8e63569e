// Hands out the numbers of a back end's pages. Pages that have been used come first, so that memory is committed only
// as far as it is needed.
#pragma once

#include <cstddef>
#include <vector>

#include "base/ids.h"

namespace samovar {

class PagePool {
 public:
  explicit PagePool(size_t capacity) : capacity_(capacity) {}

  size_t capacity() const { return capacity_; }
  size_t free_count() const { return capacity_ - taken_; }
  size_t committed_count() const { return taken_ + warm_.size(); }

  // There must be a free page.
  PageId take();
  void give_back(PageId page);

  // Returns the free pages that still hold memory, and counts them as holding none from now on.
  std::vector<PageId> decommit();

 private:
  size_t capacity_;
  size_t taken_ = 0;
  size_t never_used_ = 0;  // pages from this one on
  std::vector<PageId> warm_;
  std::vector<PageId> cold_;
};

}  // namespace samovar
