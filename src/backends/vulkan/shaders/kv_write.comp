// The KV write: stores a token's keys and values in its slot of the paged KV cache, converted or quantized to the
// cache's type. The keys' RoPE can be fused into it. The grid is [keys, values][row][KV head].
#version 460
#include "common.glsl"

layout(local_size_x = 32) in;

#include "hadamard.glsl"
#include "page_layout.glsl"

layout(push_constant) uniform Arguments { KvWriteArguments args; };
layout(binding = 1) readonly buffer Keys { float inputs[]; };
layout(binding = 2) readonly buffer Values { float values[]; };
layout(binding = 3) readonly buffer Rows { StepRow rows[]; };
layout(binding = 4) readonly buffer PageTables { uvec2 page_tables[]; };
layout(binding = 5) readonly buffer Angles { float angles[]; };

#include "rope.glsl"

layout(constant_id = 0) const uint kLaneValues = 1;  // dimensions of a head that each lane reads
layout(constant_id = 1) const uint kKeyType = 0;
layout(constant_id = 2) const uint kValueType = 0;

shared uint scales[kMaxHeadSize / 32];
shared bool overflows;  // see KvWriteArguments::keeps_finite

vec4 quad_at(uint quad) { return vec4(head[4 * quad], head[4 * quad + 1], head[4 * quad + 2], head[4 * quad + 3]); }
uint as_word(uvec4 bytes) { return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24; }

void write_floats(PageLayout kv_layout, SlotCells cells) {
  for (uint quad = LANE; quad < kv_layout.padded_size / 4; quad += gl_WorkGroupSize.x) {
    const vec4 numbers = quad_at(quad);
    uvec4 narrow;
    UNROLLED(i, 4) {
      narrow[i] = kv_layout.type == kCacheF8    ? narrow_to_f8(numbers[i] / kv_layout.scale)
                  : kv_layout.type == kCacheF16 ? narrow_to_f16(numbers[i])
                                            : narrow_to_bf16(numbers[i]);
    }
    if (kv_layout.type == kCacheF32) {
      Quads(cells.page).at[place_of(cells, quad)] = numbers;
    } else if (kv_layout.type == kCacheF8) {
      Words(cells.page).at[place_of(cells, quad)] = as_word(narrow);
    } else {
      WordPairs(cells.page).at[place_of(cells, quad)] = narrow.xz | narrow.yw << 16;
    }
  }
}

// Quantizes a group of 32 numbers, and returns its scale. The number of largest magnitude gets the most negative code,
// which has no positive counterpart. The scale is then fitted to the codes by least squares.
float write_group(PageLayout kv_layout, SlotCells cells, uint group) {
  float largest = 1e-30;
  for (uint i = 32 * group; i < 32 * group + 32; ++i) {
    if (magnitude_bits(head[i]) > magnitude_bits(largest)) largest = head[i];
  }
  const float zero = 1 << code_bits(kv_layout.type) - 1;
  Words words = Words(cells.page);
  vec2 fit = vec2(0);
  uint nibbles = 0;
  uint fifths = 0;
  [[dont_unroll]] for (uint quad = 8 * group; quad < 8 * group + 8; ++quad) {
    const vec4 numbers = quad_at(quad);
    const vec4 codes = clamp(roundEven(numbers * (-zero / largest)), -zero, zero - 1);
    fit = vec2(add_products(fit.x, codes, numbers), add_products(fit.y, codes, codes));
    const uint bytes = as_word(uvec4(codes + zero));
    nibbles = (quad % 2 == 0 ? 0 : nibbles) | (bytes & 0x0F0F0F0Fu) << quad % 2 * 4;
    fifths |= (bytes >> 4 & 0x01010101u) << quad % 8;
    if (kv_layout.type == kCacheQ8) {
      words.at[place_of(cells, quad)] = bytes;
    } else if (quad % 2 == 1) {
      words.at[place_of(cells, quad / 2)] = nibbles;
    }
  }
  if (kv_layout.type == kCacheQ5) words.at[place_of(cells, first_fifths(kv_layout.padded_size) + group)] = fifths;
  return fit.x / max(fit.y, 1);
}

void write_integers(PageLayout kv_layout, SlotCells cells) {
  rotate_head(kv_layout.padded_size);
  const bool has_group = LANE < kv_layout.padded_size / 32;
  scales[LANE] = has_group ? narrow_to_f16(write_group(kv_layout, cells, LANE)) : 0;
  barrier();
  if (!has_group || LANE % 2 == 1) return;
  const uint cell = first_scales(kv_layout.type, kv_layout.padded_size) + LANE / 2;
  Words(cells.page).at[place_of(cells, cell)] = scales[LANE] | scales[LANE + 1] << 16;
}

// Whether a value will be finite when attention reads it as f16. The limit for integer types is lower, because the
// Hadamard rotation can concentrate a head's whole norm in one number.
bool fits_f16(float value, PageLayout kv_layout) {
  if (kv_layout.type == kCacheF8) return !is_nan(value);
  return magnitude_bits(value) <=
         floatBitsToUint(kv_layout.type == kCacheF16 ? 65504 : 60000 * inversesqrt(kv_layout.padded_size));
}

void write(PageLayout kv_layout, uvec2 page, uint slot) {
  const SlotCells cells = cells_of(kv_layout, page, gl_WorkGroupID.x, slot);
  if (kv_layout.type >= kCacheQ8) {
    write_integers(kv_layout, cells);
  } else {
    write_floats(kv_layout, cells);
  }
}

void main() {
  const uint row = gl_WorkGroupID.y;
  if (!has_row(kAllRows, row)) return;
  const bool is_key = gl_WorkGroupID.z == 0;
  PageLayout key_layout = args.layouts[0];
  PageLayout value_layout = args.layouts[1];
  key_layout.type = kKeyType;
  value_layout.type = kValueType;
  const uint slot = rows[row].slot;
  const uvec2 page = page_tables[rows[row].table_starts[args.group] + slot / kPageSlots];
  const uint key_start = row_start(row, args.head_count * key_layout.size) + gl_WorkGroupID.x * key_layout.size;
  const uint value_start = row_start(row, args.head_count * value_layout.size) + gl_WorkGroupID.x * value_layout.size;

  float lane_values[kLaneValues];
  bool all_fit = true;
  UNROLLED(i, kLaneValues) {
    const uint index = 32 * i + LANE;
    const float value = values[value_start + min(index, value_layout.size - 1)];
    const float key = apply_rope(row, key_start, min(index, key_layout.size - 1), args.rope_pairs);
    lane_values[i] = index >= (is_key ? key_layout.size : value_layout.size) ? 0 : is_key ? key : value;
    all_fit = all_fit && fits_f16(value, value_layout);
  }
  if (LANE == 0) overflows = false;
  barrier();
  if (!all_fit && args.keeps_finite != 0) overflows = true;
  barrier();
  UNROLLED(i, kLaneValues) head[32 * i + LANE] = overflows ? uintBitsToFloat(is_key ? 0x7FC00000u : 0) : lane_values[i];
  barrier();
  if (is_key) {
    write(key_layout, page, slot);
  } else {
    write(value_layout, page, slot);
  }
}
