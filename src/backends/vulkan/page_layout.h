// The layout of the KV cache within a page on the device. Keys are stored as [head][cell][slot], so that attention's
// lanes each read one key with coalesced loads. Values are [head][slot][cell], so that its lanes each read some
// dimensions. With MLA the latent vector is stored once, as keys.
#pragma once

#include <span>

#include "backends/vulkan/interface.h"

namespace samovar::vulkan {

struct KvCacheLayout {
  Group group;
  size_t head_count;
  PageLayout keys;
  PageLayout values;
};

// Places the KV cache at the end of a page that has `page_bytes` so far, and adds its size to `page_bytes`.
KvCacheLayout lay_out(const KvCache& kv_cache, Group group, size_t& page_bytes);

// Zeroes this KV cache's slots from `first_slot` on, in a copy of a page.
void blank(const KvCacheLayout& layout, std::span<std::byte> page, size_t first_slot);

}  // namespace samovar::vulkan
