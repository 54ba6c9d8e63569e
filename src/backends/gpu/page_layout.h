// The layout of a KV cache within a page on the device. With MLA the latent vector is stored once, as keys.
#pragma once

#include <span>

#include "backends/gpu/kernel_interface.h"

namespace samovar::gpu {

struct KvCacheLayout {
  Group group;
  size_t head_count;
  PageLayout keys;
  PageLayout values;
};

// [head][cell][slot] lets neighbouring lanes read neighbouring slots, and [head][slot][cell] neighbouring dimensions.
enum class CellOrder { cell_major, slot_major };

// Places the KV cache at the end of a page that has `page_bytes` so far, and adds its size to `page_bytes`.
KvCacheLayout append_to_page(const KvCache& kv_cache, Group group, CellOrder key_order, CellOrder value_order,
                             size_t& page_bytes);

// The bytes of one head in one slot.
size_t head_bytes(const PageLayout& layout);

// Zeroes this KV cache's slots from `first_slot` on, in a copy of a page.
void blank(const KvCacheLayout& layout, std::span<std::byte> page, size_t first_slot);

}  // namespace samovar::gpu
