// Remember, and the keys' RoPE before it. The grid is [keys, values][row][head].
#version 460
#include "common.glsl"

layout(local_size_x = 32) in;

#include "hadamard.glsl"
#include "sheet.glsl"

layout(push_constant) uniform Arguments { RememberArguments the; };
layout(binding = 1) readonly buffer Keys { float inputs[]; };
layout(binding = 2) readonly buffer Values { float values[]; };
layout(binding = 3) readonly buffer Rows { StepRow rows[]; };
layout(binding = 4) readonly buffer Tables { uvec2 tables[]; };
layout(binding = 5) readonly buffer Angles { float angles[]; };

#include "rope.glsl"

layout(constant_id = 0) const uint kOwn = 1;  // numbers of a head that a lane reads
layout(constant_id = 1) const uint kKeyType = 0;
layout(constant_id = 2) const uint kValueType = 0;

shared uint scales[kLongestHead / 32];
shared bool is_spoiled;

vec4 quad_at(uint quad) { return vec4(head[4 * quad], head[4 * quad + 1], head[4 * quad + 2], head[4 * quad + 3]); }
uint as_word(uvec4 bytes) { return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24; }

void write_floats(Sheet sheet, SlotCells cells) {
  for (uint quad = LANE; quad < sheet.padded_size / 4; quad += gl_WorkGroupSize.x) {
    const vec4 numbers = quad_at(quad);
    uvec4 narrow;
    UNROLLED(i, 4) {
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

// A rotation can gather all of a head's length in one number.
bool fits_halves(float value, Sheet sheet) {
  if (sheet.type == kCacheF8) return !is_nan(value);
  return magnitude_bits(value) <= floatBitsToUint(sheet.type == kCacheF16 ? 65504 : 60000 * inversesqrt(sheet.padded_size));
}

void write(Sheet sheet, uvec2 page, uint slot) {
  const SlotCells cells = cells_of(sheet, page, gl_WorkGroupID.x, slot);
  if (sheet.type >= kCacheQ8) {
    write_integers(sheet, cells);
  } else {
    write_floats(sheet, cells);
  }
}

void main() {
  const uint row = gl_WorkGroupID.y;
  if (!has_row(kAllRows, row)) return;
  const bool is_key = gl_WorkGroupID.z == 0;
  Sheet keys = the.sheets[0];
  Sheet value_sheet = the.sheets[1];
  keys.type = kKeyType;
  value_sheet.type = kValueType;
  const uint slot = rows[row].slot;
  const uvec2 page = tables[rows[row].tables[the.group] + slot / kSheetSlots];
  const uint key_start = row_start(row, the.head_count * keys.size) + gl_WorkGroupID.x * keys.size;
  const uint value_start = row_start(row, the.head_count * value_sheet.size) + gl_WorkGroupID.x * value_sheet.size;

  float own[kOwn];
  bool all_fit = true;
  UNROLLED(i, kOwn) {
    const uint index = 32 * i + LANE;
    const float value = values[value_start + min(index, value_sheet.size - 1)];
    const float key = turned(row, key_start, min(index, keys.size - 1), the.rope_pairs);
    own[i] = index >= (is_key ? keys.size : value_sheet.size) ? 0 : is_key ? key : value;
    all_fit = all_fit && fits_halves(value, value_sheet);
  }
  if (LANE == 0) is_spoiled = false;
  barrier();
  if (!all_fit && the.keeps_finite != 0) is_spoiled = true;
  barrier();
  UNROLLED(i, kOwn) head[32 * i + LANE] = is_spoiled ? uintBitsToFloat(is_key ? 0x7FC00000u : 0) : own[i];
  barrier();
  if (is_key) {
    write(keys, page, slot);
  } else {
    write(value_sheet, page, slot);
  }
}
