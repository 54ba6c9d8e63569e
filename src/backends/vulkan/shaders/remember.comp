// Remember. The grid is [keys, values][row][head].
#version 460
#include "common.glsl"

layout(local_size_x = 32) in;

#include "hadamard.glsl"
#include "sheet.glsl"

layout(push_constant) uniform Arguments { RememberArguments the; };
layout(binding = 1) readonly buffer Keys { float keys[]; };
layout(binding = 2) readonly buffer Values { float values[]; };
layout(binding = 3) readonly buffer Rows { StepRow rows[]; };
layout(binding = 4) readonly buffer Tables { uvec2 tables[]; };

shared uint scales[kLongestHead / 32];

vec4 quad_at(uint quad) { return vec4(head[4 * quad], head[4 * quad + 1], head[4 * quad + 2], head[4 * quad + 3]); }
uint as_word(uvec4 bytes) { return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24; }

void write_floats(Sheet sheet, SlotCells cells) {
  for (uint quad = LANE; quad < sheet.padded_size / 4; quad += gl_WorkGroupSize.x) {
    const vec4 numbers = quad_at(quad);
    uvec4 narrow;
    [[dont_unroll]] for (uint i = 0; i < 4; ++i) {
      narrow[i] = sheet.type == kCacheF8    ? narrow_to_f8(numbers[i] / sheet.scale)
                  : sheet.type == kCacheF16 ? narrow_to_f16(numbers[i])
                                            : narrow_to_bf16(numbers[i]);
    }
    if (sheet.type == kCacheF32) {
      Quads(cells.page).at[place_of(cells, quad)] = numbers;
    } else if (sheet.type == kCacheF8) {
      Words(cells.page).at[place_of(cells, quad)] = as_word(narrow);
    } else {
      WordPairs(cells.page).at[place_of(cells, quad)] = narrow.xz | narrow.yw << 16;
    }
  }
}

// The number of largest magnitude gets the most negative code, which has no positive twin. The scale is then fitted to
// the codes by least squares, and returned.
float write_group(Sheet sheet, SlotCells cells, uint group) {
  float largest = 1e-30;
  for (uint i = 32 * group; i < 32 * group + 32; ++i) {
    if (magnitude_bits(head[i]) > magnitude_bits(largest)) largest = head[i];
  }
  const float zero = 1 << code_bits(sheet.type) - 1;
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
    if (sheet.type == kCacheQ8) {
      words.at[place_of(cells, quad)] = bytes;
    } else if (quad % 2 == 1) {
      words.at[place_of(cells, quad / 2)] = nibbles;
    }
  }
  if (sheet.type == kCacheQ5) words.at[place_of(cells, first_fifths(sheet.padded_size) + group)] = fifths;
  return fit.x / max(fit.y, 1);
}

void write_integers(Sheet sheet, SlotCells cells) {
  rotate_head(sheet.padded_size);
  const bool has_group = LANE < sheet.padded_size / 32;
  scales[LANE] = has_group ? narrow_to_f16(write_group(sheet, cells, LANE)) : 0;
  barrier();
  if (!has_group || LANE % 2 == 1) return;
  const uint cell = first_scales(sheet.type, sheet.padded_size) + LANE / 2;
  Words(cells.page).at[place_of(cells, cell)] = scales[LANE] | scales[LANE + 1] << 16;
}

void main() {
  const uint row = gl_WorkGroupID.y;
  if (row >= counts[kAllRows]) return;
  const bool is_key = gl_WorkGroupID.z == 0;
  const Sheet sheet = the.sheets[gl_WorkGroupID.z];
  const uint start = row_start(row, the.head_count * sheet.size) + gl_WorkGroupID.x * sheet.size;
  for (uint i = LANE; i < sheet.padded_size; i += gl_WorkGroupSize.x)
    head[i] = i >= sheet.size ? 0 : is_key ? keys[start + i] : values[start + i];
  barrier();

  const uint slot = rows[row].slot;
  const SlotCells cells = cells_of(sheet, tables[rows[row].tables[the.group] + slot / kSheetSlots], gl_WorkGroupID.x, slot);
  if (sheet.type >= kCacheQ8) {
    write_integers(sheet, cells);
  } else {
    write_floats(sheet, cells);
  }
}
