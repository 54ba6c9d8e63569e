// Reads keys and values from a page of the paged KV cache, and dequantizes them.
//
// One head of one slot is a sequence of cells. A float type has a cell for every four numbers. An integer type has its
// codes; then, for Q5, a word of fifth bits for each group of 32; and then the groups' f16 scales. Codes are unsigned,
// and 0 stands for the most negative number.
#include "small_floats.glsl"

// The cells of one head in one slot: cell i is at first + i * step.
struct SlotCells {
  uvec2 page;
  uint first;
  uint step;
};

SlotCells cells_of(PageLayout kv_layout, uvec2 page, uint head, uint slot) {
  return SlotCells(page, kv_layout.first_cell + head * kv_layout.head_step + slot % kPageSlots * kv_layout.slot_step,
                   kv_layout.cell_step);
}

uint place_of(SlotCells cells, uint cell) { return cells.first + cell * cells.step; }

uint code_bits(uint type) { return type == kCacheQ8 ? 8 : type == kCacheQ5 ? 5 : 4; }
uint first_fifths(uint size) { return size / 8; }
uint first_scales(uint type, uint size) { return size / 32 * code_bits(type); }

// Loads the words that hold the numbers 4 * quad to 4 * quad + 3 of a head with `size` dimensions. For an integer type
// they are the codes, the scales and the fifth bits. It does no arithmetic on them, so it need not wait for them.
uvec4 fetch_quad(uint type, uint size, SlotCells cells, uint quad) {
  if (type == kCacheF32) return WordQuads(cells.page).at[place_of(cells, quad)];
  if (type == kCacheF16 || type == kCacheBf16) return uvec4(WordPairs(cells.page).at[place_of(cells, quad)], 0, 0);
  Words words = Words(cells.page);
  uvec4 stored = uvec4(words.at[place_of(cells, type == kCacheF8 || type == kCacheQ8 ? quad : quad / 2)], 0, 0, 0);
  if (type != kCacheF8) stored.y = words.at[place_of(cells, first_scales(type, size) + quad / 16)];
  if (type == kCacheQ5) stored.z = words.at[place_of(cells, first_fifths(size) + quad / 8)];
  return stored;
}

vec4 widen_quad(uint type, uvec4 stored, uint quad) {
  if (type == kCacheF32) return uintBitsToFloat(stored);
  if (type == kCacheF16) return widen_f16(stored.xy);
  if (type == kCacheBf16) return widen_bf16(stored.xy);
  if (type == kCacheF8) return widen_f8(stored.x);
  uint codes = type == kCacheQ8 ? stored.x : stored.x >> quad % 2 * 4 & 0x0F0F0F0Fu;
  if (type == kCacheQ5) codes |= (stored.z >> quad % 8 & 0x01010101u) << 4;
  const float scale = widen_scales(stored.y >> quad / 8 % 2 * 16).x;
  precise vec4 numbers = (vec4(uvec4(codes) >> uvec4(0, 8, 16, 24) & 255u) - (1 << code_bits(type) - 1)) * scale;
  return numbers;
}
