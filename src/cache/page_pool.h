// Hands out the numbers of a back end's pages, for all groups from one budget, and counts who holds each. Pages that
// have been used come first, so that memory is committed only as far as it is needed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cache/cache_shape.h"

namespace samovar {

class PagePool {
 public:
  PagePool(size_t capacity, const PerGroup<size_t>& cost) : capacity_(capacity), cost_(cost) {}

  // In pages of the full group.
  size_t capacity() const { return capacity_; }
  size_t free_count() const { return capacity_ - taken_; }

  // There must be room for the page. It has one holder.
  PageId take(Group group);
  void share(Group group, PageId page) { ++namespaces_[group].holders[index_of(page)]; }
  void give_back(Group group, PageId page);

  // Returns free pages that still hold memory, and counts them as holding none from now on. It stops once all the
  // memory that is held comes to at most `most`.
  std::vector<GroupPage> decommit(size_t most);

 private:
  struct Namespace {
    std::vector<uint32_t> holders;  // for each page that was ever used
    std::vector<PageId> warm;
    std::vector<PageId> cold;
  };

  size_t capacity_;
  PerGroup<size_t> cost_;
  size_t taken_ = 0;
  size_t committed_ = 0;
  PerGroup<Namespace> namespaces_;
};

}  // namespace samovar
