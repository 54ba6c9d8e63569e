// One group's pages in a device's memory, which is committed in slabs as pages are first used. Pages move together when
// that frees a slab, so a group never holds a whole slab more than it needs.
#pragma once

#include <optional>
#include <vector>

#include "backends/vulkan/submission.h"

namespace samovar::vulkan {

class PageSlabs {
 public:
  PageSlabs(Device& device, Submission& submission, size_t page_bytes, size_t slab_bytes);

  // It stays there until the next discard.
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
  std::vector<std::optional<size_t>> places_;  // by page
  std::vector<size_t> free_places_;
};

}  // namespace samovar::vulkan
