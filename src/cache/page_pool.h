// The allocator of the paged KV cache (a page is vLLM's "block"). It hands out reference-counted page ids for all
// groups from one budget; the back end owns the memory. Freed pages are reused before fresh ones, so that memory is
// committed only as far as it is needed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cache/cache_shape.h"

namespace samovar {

class PagePool {
 public:
  PagePool(size_t capacity, const PerGroup<size_t>& cost) : capacity_(capacity), cost_(cost) {}

  // Both are in units of one full-attention page.
  size_t capacity() const { return capacity_; }
  size_t free_count() const { return capacity_ - taken_; }

  // The pool must have room. The new page's reference count is 1; share() raises it and give_back() lowers it.
  PageId take(Group group);
  void share(Group group, PageId page) { ++groups_[group].ref_counts[index_of(page)]; }
  void give_back(Group group, PageId page);

  // Returns free pages whose memory the caller must release, until at most `most` of the budget is committed or no such
  // page is left.
  std::vector<GroupPage> decommit(size_t most);

 private:
  struct GroupState {
    std::vector<uint32_t> ref_counts;  // [page id], for every id handed out so far
    // Free pages. Warm ones still have memory committed, and cold ones do not.
    std::vector<PageId> warm;
    std::vector<PageId> cold;
  };

  size_t capacity_;
  PerGroup<size_t> cost_;
  size_t taken_ = 0;
  size_t committed_ = 0;
  PerGroup<GroupState> groups_;
};

}  // namespace samovar
