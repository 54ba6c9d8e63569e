#include "backends/vulkan/page_slabs.h"

#include <algorithm>

namespace samovar::vulkan {

PageSlabs::PageSlabs(Device& device, Submission& submission, size_t page_bytes, size_t slab_bytes)
    : device_(device),
      submission_(submission),
      page_bytes_(page_bytes),
      slab_pages_(std::max<size_t>(slab_bytes / std::max<size_t>(page_bytes, 1), 1)) {}

Range PageSlabs::range_of(size_t place) const {
  return slabs_[place / slab_pages_].range.part(place % slab_pages_ * page_bytes_, page_bytes_);
}

Range PageSlabs::page(PageId page) {
  if (page_bytes_ == 0) return {};
  places_.resize(std::max(places_.size(), index_of(page) + 1));
  std::optional<size_t>& place = places_[index_of(page)];
  if (place) return range_of(*place);
  if (free_places_.empty()) {
    slabs_.push_back(device_.allocate(slab_pages_ * page_bytes_, Device::Memory::device));
    submission_.clear(slabs_.back().range);  // data that another program has left there must not reach the disk cache
    for (size_t i = 1; i <= slab_pages_; ++i) free_places_.push_back(slabs_.size() * slab_pages_ - i);
  }
  place = free_places_.back();
  free_places_.pop_back();
  return range_of(*place);
}

void PageSlabs::discard(PageId page) {
  if (index_of(page) >= places_.size() || !places_[index_of(page)]) return;
  free_places_.push_back(*std::exchange(places_[index_of(page)], {}));
  if (free_places_.size() >= slab_pages_) free_last_slab();
}

// Moves the last slab's pages to free places in the other slabs.
void PageSlabs::free_last_slab() {
  const size_t kept = (slabs_.size() - 1) * slab_pages_;
  std::erase_if(free_places_, [&](size_t place) { return place >= kept; });
  for (std::optional<size_t>& place : places_) {
    if (!place || *place < kept) continue;
    submission_.copy(range_of(*place), range_of(free_places_.back()));
    place = free_places_.back();
    free_places_.pop_back();
  }
  submission_.finish();
  slabs_.pop_back();
}

}  // namespace samovar::vulkan
