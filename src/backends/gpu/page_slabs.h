// A slab allocator for one group's KV cache or state pages in device memory. A slab is one allocation with room for
// several pages. Slabs are allocated ahead of need while the device is busy, so that a step does not wait for them.
// Pages are compacted whenever that frees a slab.
#pragma once

#include <optional>
#include <vector>

#include "backends/gpu/submission.h"

namespace samovar::gpu {

struct SlabSizes {
  size_t page_bytes;
  size_t slab_pages;
  size_t spare_pages;  // how many to keep ready for the next step
  size_t max_pages;
};

class PageSlabs {
 public:
  PageSlabs(Device& device, Submission& submission, const SlabSizes& sizes)
      : device_(device), submission_(submission), sizes_(sizes) {}

  // Gives the page a place on first use. The range is valid until the next discard(), which may move pages.
  Range page(PageId page);
  void discard(PageId page);

  // Call this while the device works on a step.
  void allocate_ahead();

 private:
  Range range_of(size_t place) const;
  size_t capacity() const { return slabs_.size() * sizes_.slab_pages; }
  void add_slab();
  size_t take_place();
  void free_last_slab();

  Device& device_;
  Submission& submission_;
  SlabSizes sizes_;
  std::vector<std::unique_ptr<Allocation>> slabs_;
  size_t cleared_slabs_ = 0;                   // these first slabs have been filled with zeros
  std::vector<std::optional<size_t>> places_;  // by PageId: the page's position, counted through all slabs
  std::vector<size_t> free_places_;            // the last is taken first
};

}  // namespace samovar::gpu
