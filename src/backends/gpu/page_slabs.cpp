#include "backends/gpu/page_slabs.h"

#include <algorithm>

namespace samovar::gpu {

Range PageSlabs::range_of(size_t place) const {
  return slabs_[place / sizes_.slab_pages]->range.part(place % sizes_.slab_pages * sizes_.page_bytes,
                                                       sizes_.page_bytes);
}

void PageSlabs::add_slab() {
  slabs_.push_back(device_.allocate(sizes_.slab_pages * sizes_.page_bytes, Device::Memory::device));
  free_places_.insert(free_places_.begin(), sizes_.slab_pages, 0);
  for (size_t i = 0; i < sizes_.slab_pages; ++i) free_places_[i] = capacity() - 1 - i;
}

// Data that another program has left in a slab must not reach the disk cache, so a slab is cleared before it is used.
size_t PageSlabs::take_place() {
  const size_t place = free_places_.back();
  free_places_.pop_back();
  for (; cleared_slabs_ <= place / sizes_.slab_pages; ++cleared_slabs_)
    submission_.clear(slabs_[cleared_slabs_]->range);
  return place;
}

Range PageSlabs::page(PageId page) {
  if (sizes_.page_bytes == 0) return {};
  places_.resize(std::max(places_.size(), index_of(page) + 1));
  std::optional<size_t>& place = places_[index_of(page)];
  if (place) return range_of(*place);
  if (free_places_.empty()) {
    if (submission_.has_memory_to_free()) submission_.finish();  // the budget has no room for both
    add_slab();
  }
  return range_of(place.emplace(take_place()));
}

void PageSlabs::allocate_ahead() {
  if (sizes_.page_bytes == 0 || submission_.has_memory_to_free()) return;
  try {
    while (free_places_.size() < sizes_.spare_pages && capacity() < sizes_.max_pages) add_slab();
  } catch (const OutOfMemory&) {
    return;  // the pages may never be needed
  }
}

void PageSlabs::discard(PageId page) {
  if (index_of(page) >= places_.size()) return;
  const std::optional<size_t> place = std::exchange(places_[index_of(page)], {});
  if (!place) return;
  free_places_.push_back(*place);
  if (free_places_.size() >= sizes_.spare_pages + sizes_.slab_pages) free_last_slab();
}

// Moves the last slab's pages to free places in the other slabs.
void PageSlabs::free_last_slab() {
  const size_t kept = capacity() - sizes_.slab_pages;
  std::erase_if(free_places_, [&](size_t place) { return place >= kept; });
  for (std::optional<size_t>& place : places_) {
    if (!place || *place < kept) continue;
    const Range from = range_of(*place);
    submission_.copy(from, range_of(place.emplace(take_place())));
  }
  submission_.free_later(std::move(slabs_.back()));
  slabs_.pop_back();
  cleared_slabs_ = std::min(cleared_slabs_, slabs_.size());
}

}  // namespace samovar::gpu
