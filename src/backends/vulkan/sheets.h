// Stores in a device's pages. Keys lie cell by cell, so that a lane owns a key; values slot by slot, so that a lane
// owns a dimension. A latent is held once, as keys.
#pragma once

#include <span>

#include "backends/vulkan/interface.h"

namespace samovar::vulkan {

struct StoreLayout {
  Group group;
  size_t head_count;
  Sheet keys;
  Sheet values;
};

// Appends the store to a page of `page_bytes`.
StoreLayout lay_out(const KvCache& kv_cache, Group group, size_t& page_bytes);

// Zeroes the store's slots from `first_slot` on.
void blank(const StoreLayout& layout, std::span<std::byte> page, size_t first_slot);

}  // namespace samovar::vulkan
