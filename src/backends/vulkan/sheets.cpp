#include "backends/vulkan/sheets.h"

#include <algorithm>

namespace samovar::vulkan {
namespace {

size_t cell_bytes(uint type) { return type == kCacheF32 ? 16 : type == kCacheF16 || type == kCacheBf16 ? 8 : 4; }

enum class Lying { by_cell, by_slot };

Sheet append_sheet(const KvCacheSide& side, size_t head_count, Lying lying, size_t& page_bytes) {
  const uint type = narrow(index_of(side.type));
  const size_t size = round_up(side.size, is_integer(side.type) ? 32 : 4);
  const size_t code_bits = type == kCacheQ8 ? 8 : type == kCacheQ5 ? 5 : 4;
  const size_t cells = is_integer(side.type) ? size / 32 * code_bits + divide_up(size, 64) : size / 4;
  const size_t start = std::exchange(page_bytes, page_bytes + head_count * kSheetSlots * cells * cell_bytes(type));
  return {.type = type,
          .size = narrow(side.size),
          .padded_size = narrow(size),
          .first_cell = narrow(start / cell_bytes(type)),
          .head_step = narrow(kSheetSlots * cells),
          .slot_step = lying == Lying::by_slot ? narrow(cells) : 1,
          .cell_step = lying == Lying::by_slot ? 1 : kSheetSlots,
          .scale = side.type == CacheType::f8_e4m3 ? side.fp8_scale : 1};
}

}  // namespace

StoreLayout lay_out(const KvCache& kv_cache, Group group, size_t& page_bytes) {
  const Sheet keys = append_sheet(kv_cache.keys, kv_cache.head_count, Lying::by_cell, page_bytes);
  return {group, kv_cache.head_count, keys,
          kv_cache.is_latent ? keys : append_sheet(kv_cache.values, kv_cache.head_count, Lying::by_slot, page_bytes)};
}

// In either way of lying, the later slots are the tail of each stripe.
void blank(const StoreLayout& layout, std::span<std::byte> page, size_t first_slot) {
  for (const Sheet& sheet : {layout.keys, layout.values}) {
    const size_t slot_bytes = sheet.slot_step * cell_bytes(sheet.type);
    const std::span bytes = page.subspan(sheet.first_cell * cell_bytes(sheet.type),
                                         layout.head_count * sheet.head_step * cell_bytes(sheet.type));
    for (size_t stripe = 0; first_slot < kSheetSlots && stripe < bytes.size(); stripe += kSheetSlots * slot_bytes)
      std::fill_n(&bytes[stripe + first_slot * slot_bytes], (kSheetSlots - first_slot) * slot_bytes, std::byte{});
  }
}

}  // namespace samovar::vulkan
