// A slab allocator for one group's KV cache or state pages in device memory. A slab is one allocation with room for
// several pages, and is made when a page first needs it. Pages are compacted whenever that frees a slab, so less than
// one slab is ever unused.
#pragma once

#include <optional>
#include <vector>

#include "backends/vulkan/submission.h"

namespace samovar::vulkan {

class PageSlabs {
 public:
  PageSlabs(Device& device, Submission& submission, size_t page_bytes, size_t slab_bytes);

  // Allocates the page on first use. The range is valid until the next discard(), which may move pages.
  Range page(PageId page);
  void discard(PageId page);

 private:
  Range range_of(size_t place) const;
  void free_last_slab();

  Device& device_;
  Submission& submission_;
  size_t page_bytes_;
  size_t slab_pages_;
  std::vector<Allocation> slabs_;
  std::vector<std::optional<size_t>> places_;  // by PageId: the page's position, counted through all slabs
  std::vector<size_t> free_places_;
};

}  // namespace samovar::vulkan
