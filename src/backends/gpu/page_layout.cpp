#include "backends/gpu/page_layout.h"

#include <algorithm>

namespace samovar::gpu {
namespace {

size_t cell_bytes(uint type) { return type == kCacheF32 ? 16 : type == kCacheF16 || type == kCacheBf16 ? 8 : 4; }

PageLayout append_side(const KvCacheSide& side, size_t head_count, CellOrder order, size_t& page_bytes) {
  const uint type = narrow(index_of(side.type));
  const size_t size = round_up(side.size, is_integer(side.type) ? 32 : 4);
  const size_t code_bits = type == kCacheQ8 ? 8 : type == kCacheQ5 ? 5 : 4;
  const size_t cells = is_integer(side.type) ? size / 32 * code_bits + divide_up(size, 64) : size / 4;
  const size_t start = std::exchange(page_bytes, page_bytes + head_count * kPageSlots * cells * cell_bytes(type));
  return {.type = type,
          .size = narrow(side.size),
          .padded_size = narrow(size),
          .first_cell = narrow(start / cell_bytes(type)),
          .head_step = narrow(kPageSlots * cells),
          .slot_step = order == CellOrder::slot_major ? narrow(cells) : 1,
          .cell_step = order == CellOrder::slot_major ? 1 : kPageSlots,
          .scale = side.type == CacheType::f8_e4m3 ? side.fp8_scale : 1};
}

}  // namespace

KvCacheLayout append_to_page(const KvCache& kv_cache, Group group, CellOrder key_order, CellOrder value_order,
                             size_t& page_bytes) {
  const PageLayout keys = append_side(kv_cache.keys, kv_cache.head_count, key_order, page_bytes);
  return {group, kv_cache.head_count, keys,
          kv_cache.is_latent ? keys : append_side(kv_cache.values, kv_cache.head_count, value_order, page_bytes)};
}

size_t head_bytes(const PageLayout& layout) { return layout.head_step / kPageSlots * cell_bytes(layout.type); }

// In both cell orders, a page is a series of stripes that run over all 64 slots. The unused slots are contiguous at the
// end of each stripe.
void blank(const KvCacheLayout& layout, std::span<std::byte> page, size_t first_slot) {
  for (const PageLayout& side : {layout.keys, layout.values}) {
    const size_t slot_bytes = side.slot_step * cell_bytes(side.type);
    const std::span bytes = page.subspan(side.first_cell * cell_bytes(side.type),
                                         layout.head_count * side.head_step * cell_bytes(side.type));
    for (size_t stripe = 0; first_slot < kPageSlots && stripe < bytes.size(); stripe += kPageSlots * slot_bytes)
      std::fill_n(&bytes[stripe + first_slot * slot_bytes], (kPageSlots - first_slot) * slot_bytes, std::byte{});
  }
}

}  // namespace samovar::gpu
