// Unpacks quantized weights (the first half of dequantization). Every block type unpacks, without loss, into groups of
// 32 signed bytes with their scales and offsets. src/formats/*_codecs.cpp describe the blocks as files store them.
//
// On the device, a block's bytes are sorted into three parts of its row (see MatrixLayout): the whole quads; the "tail"
// words that fill no quad, even if the file has them first; and the "factor", a scale that is smaller than a word.

#include "small_floats.glsl"

layout(constant_id = 4) const uint kBlockWords = 4;   // 32-bit words in a block, without its factor
layout(constant_id = 5) const uint kBlockGroups = 1;  // groups of 32 weights in a block

// GGUF's type numbers.
const uint kQ4_0 = 2, kQ4_1 = 3, kQ5_0 = 6, kQ5_1 = 7, kQ8_0 = 8;
const uint kQ2_K = 10, kQ3_K = 11, kQ4_K = 12, kQ5_K = 13, kQ6_K = 14;
const uint kIq2Xxs = 16, kIq2Xs = 17, kIq3Xxs = 18, kIq4Nl = 20, kIq3S = 21, kIq2S = 22, kIq4Xs = 23;
const uint kIq1S = 19, kIq1M = 29, kMxfp4 = 39, kNvfp4 = 40;
const uint kTq1_0 = 34, kTq2_0 = 35, kQ1_0 = 41, kQ2_0 = 42;

// Whether codes are looked up in a table.
const bool kHasLevels = kType >= kIq2Xxs && kType <= kIq1M || kType == kMxfp4 || kType == kNvfp4;
const bool kHasOffsets = kType == kQ4_1 || kType == kQ5_1 || kType == kQ2_K || kType == kQ4_K || kType == kQ5_K;
// Whether each half of a group, 16 weights, has a scale of its own.
const bool kHalvesDiffer = kType == kQ2_K || kType == kQ3_K || kType == kQ6_K || kType == kIq1M || kType == kIq2Xs ||
                           kType == kIq2S || kType == kNvfp4;

// One group of 32 weights, in two halves of 16 codes. weight = code * scale + offset, with its half's scale and offset.
struct Weights {
  uvec4 low, high;
  vec4 factors;  // two scales and two offsets
};

const uint kWholeQuads = kBlockWords / 4;
const uint kSpanBlocks = kSpanUnits / kBlockGroups;
const uint kQuadFactors = kType == kMxfp4 ? 16 : 8;

// The position of the group that is being unpacked.
uint block;
uint block_in_span;
uint group;  // in the block

// Drivers' compilers load a quad again for each group that needs it, and not before. So a GEMV first loads a whole span
// into registers, with all the loads in flight at once.
bool has_span = false;
uvec4 span_quads[kSpanBlocks * kWholeQuads];
uvec4 span_factors;

void read_span(uint span) {
  UNROLLED(i, kSpanBlocks * kWholeQuads) span_quads[i] = row_quad(span * kSpanBlocks * kWholeQuads + i);
  if (args.matrix.scales_at > args.matrix.factors_at)
    span_factors = row_quad(args.matrix.factors_at + span * kSpanBlocks / kQuadFactors);
  has_span = true;
}

uvec4 block_quad(uint index) {
  return has_span ? span_quads[block_in_span * kWholeQuads + index] : row_quad(block * kWholeQuads + index);
}

uint tail_word(uint index) { return row_word(args.matrix.tails_at, block * (kBlockWords % 4) + index); }

// Counts on into the tail.
uint word(uint index) {
  const bool is_in_quads = kBlockWords % 4 == 0 || index < 4 * kWholeQuads;
  if (has_span && is_in_quads) return word_in(span_quads[block_in_span * kWholeQuads + index / 4], index);
  return row_word(is_in_quads ? block * kWholeQuads : args.matrix.tails_at,
                  is_in_quads ? index : block * (kBlockWords % 4) + index % 4);
}

uint bits(uint value, uint first, int count) { return bitfieldExtract(value, int(first), count); }
uint byte_at(uint index) { return bits(word(index / 4), index % 4 * 8, 8); }
uvec4 bytes_of(uint value) { return uvec4(value) >> uvec4(0, 8, 16, 24) & 255u; }

// The word that holds the block's factor.
uint factor_word() {
  const uint index = (kSpanBlocks == kQuadFactors ? block_in_span : block) / (kQuadFactors / 4);
  return has_span ? word_in(span_factors, index) : row_word(args.matrix.factors_at, block / (kQuadFactors / 4));
}

float factor() { return widen_scales(factor_word() >> (kSpanBlocks > 1 ? block_in_span : block) % 2 * 16).x; }

// Moves each of four bits to the lowest bit of a byte of its own.
uvec4 spread_to_bytes(uvec4 four_bits) { return (four_bits & 15u) * 0x00204081u & 0x01010101u; }

// ---- Types whose codes are plain integers ----

// Converts unsigned codes of `count` bits, whose midpoint stands for zero, to signed bytes: they move to the top of the
// byte, the top bit is flipped, and the scale shrinks to match. These types then need no offsets.
Weights centred(Weights weights, uint count) {
  const uint shift = 8 - count;
  precise vec4 factors = weights.factors * (1.0 / (1u << shift));
  return Weights(weights.low << shift ^ 0x80808080u, weights.high << shift ^ 0x80808080u, factors);
}

// A block of 16 bytes, with the group's first half in the low nibbles and its second half in the high nibbles.
Weights nibbles(vec4 factors) {
  const uvec4 words = block_quad(0);
  return Weights(words & 0x0F0F0F0Fu, words >> 4 & 0x0F0F0F0Fu, factors);
}

Weights five_bits(uint fifth_bits, vec4 factors) {
  Weights weights = nibbles(factors);
  const uvec4 fifths = uvec4(fifth_bits) >> uvec4(0, 4, 8, 12);
  weights.low |= spread_to_bytes(fifths) << 4;
  weights.high |= spread_to_bytes(fifths >> 16) << 4;
  return weights;
}

// Adds a bit plane to the codes, at bit `place`. From quad `first` on, each 32 bytes hold `count` bits of every code of
// 8 / count groups.
Weights with_bits(Weights weights, uint first, uint count, uint place) {
  const uint start = first + group * count / 8 * 2;
  const uint shift = group * count % 8;
  const uint mask = ((1u << count) - 1) * 0x01010101u;
  weights.low |= (block_quad(start) >> shift & mask) << place;
  weights.high |= (block_quad(start + 1) >> shift & mask) << place;
  return weights;
}

Weights without_bits(vec4 factors) { return Weights(uvec4(0), uvec4(0), factors); }

Weights unpack_q2_k() {
  const uvec2 both = uvec2(byte_at(2 * group), byte_at(2 * group + 1));
  precise vec4 factors = widen_scales(tail_word(0)).xxyy * vec4(both & 15u, -vec2(both >> 4));
  return with_bits(without_bits(factors), 1, 2, 0);
}

float q3_k_scale(uint half_group) {
  return int(bits(byte_at(96 + half_group % 8), half_group / 8 * 4, 4) |
             bits(byte_at(104 + half_group % 4), half_group / 4 * 2, 2) << 4) - 32;
}

Weights unpack_q3_k() {
  precise vec2 scales = factor() * vec2(q3_k_scale(2 * group), q3_k_scale(2 * group + 1));
  return centred(with_bits(with_bits(without_bits(scales.xyxy), 2, 2, 0), 0, 1, 2), 3);
}

// The 6-bit scale and offset of a Q4_K or Q5_K group. Those of four groups are unpacked at once, into a byte each.
vec4 six_bit_factors() {
  const uvec4 head = block_quad(0);
  const uvec2 later = uvec2(head.w, head.w >> 4) & 0x0F0F0F0Fu | head.yz >> 2 & 0x30303030u;
  const uvec2 six = (group < 4 ? head.yz & 0x3F3F3F3Fu : later) >> group % 4 * 8 & 255u;
  precise vec2 factors = widen_scales(head.x) * vec2(six.x, -float(six.y));
  return factors.xxyy;
}

Weights unpack_q6_k() {
  const int both = int(word(48 + group / 2) >> group % 2 * 16);
  precise vec2 scales = factor() * vec2(bitfieldExtract(both, 0, 8), bitfieldExtract(both, 8, 8));
  const uint start = group / 4 * 4 + group % 2 * 2;
  const uint shift = group % 4 / 2 * 4;
  const Weights low_bits =
      Weights(block_quad(start) >> shift & 0x0F0F0F0Fu, block_quad(start + 1) >> shift & 0x0F0F0F0Fu, scales.xyxy);
  return centred(with_bits(low_bits, 8, 2, 4), 6);
}

// ---- Binary and ternary types ----

// Converts unsigned codes, in which 1 stands for zero, to signed bytes.
Weights minus_one(Weights weights) {
  return Weights(weights.low + 0x7F7F7F7Fu ^ 0x80808080u, weights.high + 0x7F7F7F7Fu ^ 0x80808080u, weights.factors);
}

Weights unpack_q1_0() {
  const uvec4 is_negative = uvec4(~word(group)) >> uvec4(0, 4, 8, 12);
  return Weights(spread_to_bytes(is_negative) * 254 | 0x01010101u,
                 spread_to_bytes(is_negative >> 16) * 254 | 0x01010101u, vec4(factor()));
}

// Moves each of a word's sixteen pairs of bits to a byte of its own.
uvec4 spread_pairs(uint pairs) {
  const uvec4 doubled = bytes_of(pairs) | bytes_of(pairs) << 12;
  return (doubled | doubled << 6) & 0x03030303u;
}

Weights unpack_q2_0() {
  return minus_one(Weights(spread_pairs(word(2 * group)), spread_pairs(word(2 * group + 1)), vec4(factor())));
}

// Each byte is a fraction of 256, and this is its digit number `place` in base 3. A product has 16 bits, so the even
// bytes and the odd bytes are multiplied apart.
uvec4 ternary_digits(uvec4 fractions, uvec4 place) {
  const uvec4 power = mix(uvec4(0x1B090301u) >> place % 4 * 8 & 255u, uvec4(81), equal(place, uvec4(4)));
  const uvec4 even = (fractions & 0x00FF00FFu) * power & 0x00FF00FFu;
  const uvec4 odd = (fractions >> 8 & 0x00FF00FFu) * power & 0x00FF00FFu;
  return even * 3 >> 8 & 0x00030003u | odd * 3 & 0x03000300u;
}

// The first two quads hold ten halves of groups, the third holds five, and the tail holds the last.
uvec4 tq1_0_half(uint index) {
  const uvec4 stored = block_quad(index < 10 ? index % 2 : 2);
  const uvec4 tail = uvec4(tail_word(0));
  const uint place = index < 10 ? index / 2 : index - 10;
  return ternary_digits(index < 15 ? stored : tail, index < 15 ? uvec4(place) : uvec4(0, 1, 2, 3));
}

// ---- Types whose codes are looked up in a table: IQ and FP4 ----

layout(binding = 7) readonly buffer LookupTables {
  uint stored_level_pairs[kLevelPairs];
  uint codebook[];
};

// Indexed by a byte of two codes: the level (signed value) of the low nibble, and 16 bits higher that of the high one.
shared uint level_pairs[kLevelPairs];

void load_levels() {
  if (!kHasLevels) return;
  for (uint i = LANE; i < kLevelPairs; i += kLanes) level_pairs[i] = stored_level_pairs[i];
  barrier();
}

// The levels of a word's four low nibbles, and of its four high nibbles.
uvec2 levels_of(uint codes) {
  const uint front = level_pairs[codes & 255] | level_pairs[codes >> 8 & 255] << 8;
  const uint back = level_pairs[codes >> 16 & 255] | level_pairs[codes >> 24] << 8;
  return uvec2(front & 0xFFFF | back << 16, front >> 16 | back & 0xFFFF0000u);
}

// Looks up a group's 4-bit codes. Each word holds eight consecutive weights.
Weights look_up_codes(uvec4 codes, vec2 scales) {
  return Weights(uvec4(levels_of(codes.x), levels_of(codes.y)), uvec4(levels_of(codes.z), levels_of(codes.w)),
                 vec4(scales, 0, 0));
}

// The same, for the layout of nibbles(): the first half in the low nibbles, and the second half in the high ones.
Weights nibble_levels(uint first, float scale) {
  const Weights mixed = look_up_codes(block_quad(first), vec2(scale));
  return Weights(uvec4(mixed.low.xz, mixed.high.xz), uvec4(mixed.low.yw, mixed.high.yw), mixed.factors);
}

Weights unpack_iq4_xs() {
  const uvec2 head = uvec2(tail_word(0), tail_word(1));
  const int scale = int(bits(head.y, 4 * group, 4) | bits(head.x, 16 + 2 * group, 2) << 4) - 32;
  return nibble_levels(group, widen_scales(head.x).x * scale);
}

Weights unpack_mxfp4() {
  const uint exponent = bits(factor_word(), block_in_span % 4 * 8, 8);
  return nibble_levels(0, uintBitsToFloat(exponent < 2 ? 0x00200000u << exponent : exponent - 1 << 23));
}

Weights unpack_nvfp4() {
  const uvec2 stored = uvec2(tail_word(0)) >> 16 * group + uvec2(0, 8) & 255u;
  const uvec2 halves = mix((stored & 127u) << 7, uvec2(0), equal(stored, uvec2(127)));
  const Weights mixed = look_up_codes(block_quad(group), widen_scales(halves.x | halves.y << 16) * 128);
  return Weights(mixed.low.xzyw, mixed.high.xzyw, mixed.factors);
}

uvec4 entries_at(uvec4 i) { return uvec4(codebook[i.x], codebook[i.y], codebook[i.z], codebook[i.w]); }

Weights look_up_with_signs(uvec4 entries, uvec4 signs, vec2 scales) {
  return look_up_codes(entries | spread_to_bytes(signs) << 3 | spread_to_bytes(signs >> 4) << 7, scales);
}

// `high` holds the upper three bits of the group's four indices, and `shifts` whether each vector is shifted down.
Weights look_up_iq1(uvec4 high, uvec4 shifts, float block_scale, uvec2 steps) {
  precise vec2 scales = block_scale * vec2(2 * (steps & 7u) + 1) * 0.125;
  return look_up_codes(entries_at(bytes_of(word(group)) | (high & 7u) << 8) | (shifts & 1u) * 0x88888888u, scales);
}

Weights unpack_iq1_s() {
  const uint fields = word(8 + group / 2) >> group % 2 * 16;
  return look_up_iq1(uvec4(fields) >> uvec4(0, 3, 6, 9), uvec4(fields >> 15), factor(), uvec2(fields >> 12));
}

// The tail is four times 16 bits, each with four steps and a nibble of the block's scale.
Weights unpack_iq1_m() {
  const uvec4 high = uvec4(word(8 + group / 2)) >> group % 2 * 16 + uvec4(0, 4, 8, 12);
  const uvec2 tail = uvec2(tail_word(0), tail_word(1));
  const uvec2 scale_bytes = tail >> 12 & 0x0Fu | tail >> 24 & 0xF0u;
  const uint steps = (group < 4 ? tail.x : tail.y) >> group / 2 % 2 * 16 + group % 2 * 6;
  return look_up_iq1(high, high >> 3, widen_scales(scale_bytes.x | scale_bytes.y << 8).x, uvec2(steps, steps >> 3));
}

// Seven sign bits are stored, and the eighth is their parity.
uvec4 with_eighth_sign(uvec4 signs) { return signs & 127u | uvec4(bitCount(signs & 127u) & 1) << 7; }

vec2 half_step_scales(uvec2 steps, float unit) {
  precise vec2 scales = factor() * (0.5 + vec2(steps)) * unit;
  return scales;
}

vec2 two_half_step_scales(uint both) { return half_step_scales(uvec2(both & 15, both >> 4), 0.25); }

// In IQ2_XXS and IQ3_XXS, a group's last word holds four sets of seven sign bits, and a 4-bit scale.
Weights with_xxs_tail(uvec4 entries, uint tail, float unit) {
  return look_up_with_signs(entries, with_eighth_sign(uvec4(tail) >> uvec4(0, 7, 14, 21)),
                            half_step_scales(uvec2(tail >> 28), unit));
}

Weights unpack_iq2_xs() {
  const uvec4 codes = uvec2(word(2 * group), word(2 * group + 1)).xxyy >> uvec4(0, 16, 0, 16);
  return look_up_with_signs(entries_at(codes & 511u), with_eighth_sign(codes >> 9),
                            two_half_step_scales(byte_at(64 + group)));
}

Weights unpack_iq2_s() {
  const uvec4 indices = bytes_of(word(group)) | (uvec4(byte_at(64 + group)) >> uvec4(0, 2, 4, 6) & 3u) << 8;
  return look_up_with_signs(entries_at(indices), bytes_of(word(8 + group)), two_half_step_scales(byte_at(72 + group)));
}

uvec4 iq3_entries(uint ninth_bits) {
  const uvec4 ninths = uvec4(ninth_bits) >> uvec4(0, 1, 2, 3);
  const uvec4 front = entries_at(bytes_of(word(2 * group)) | (ninths & 1u) << 8);
  const uvec4 back = entries_at(bytes_of(word(2 * group + 1)) | (ninths & 16u) << 4);
  return uvec4(front.xz, back.xz) | uvec4(front.yw, back.yw) << 4;
}

Weights unpack_iq3_s() {
  const float scale = factor() * (1 + 2 * bits(word(26), 4 * group, 4));
  return look_up_with_signs(iq3_entries(byte_at(64 + group)), bytes_of(word(18 + group)), vec2(scale));
}

// Unpacks the group that is unit `unit` of span `span`, in the row that seek_row() has chosen.
Weights unpack_group(uint span, uint unit) {
  block_in_span = unit / kBlockGroups;
  block = span * kSpanBlocks + block_in_span;
  group = unit % kBlockGroups;
  switch (kType) {  // the host removes the calls of the other cases: see without_dead_calls()
    case kQ8_0: return Weights(block_quad(0), block_quad(1), vec4(factor()));
    case kQ4_0: return centred(nibbles(vec4(factor())), 4);
    case kQ4_1: return nibbles(widen_scales(tail_word(0)).xxyy);
    case kQ5_0: return centred(five_bits(tail_word(0), vec4(factor())), 5);
    case kQ5_1: return five_bits(tail_word(1), widen_scales(tail_word(0)).xxyy);
    case kQ2_K: return unpack_q2_k();
    case kQ3_K: return unpack_q3_k();
    case kQ4_K: return with_bits(without_bits(six_bit_factors()), 1, 4, 0);
    case kQ5_K: return with_bits(with_bits(without_bits(six_bit_factors()), 3, 4, 0), 1, 1, 4);
    case kQ6_K: return unpack_q6_k();
    case kQ1_0: return unpack_q1_0();
    case kQ2_0: return unpack_q2_0();
    case kTq1_0: return minus_one(Weights(tq1_0_half(2 * group), tq1_0_half(2 * group + 1), vec4(factor())));
    case kTq2_0: return minus_one(with_bits(without_bits(vec4(factor())), 0, 2, 0));
    case kIq4Nl: return nibble_levels(0, factor());
    case kIq4Xs: return unpack_iq4_xs();
    case kMxfp4: return unpack_mxfp4();
    case kNvfp4: return unpack_nvfp4();
    case kIq1S: return unpack_iq1_s();
    case kIq1M: return unpack_iq1_m();
    case kIq2Xxs: return with_xxs_tail(entries_at(bytes_of(word(2 * group))), word(2 * group + 1), 0.25);
    case kIq2Xs: return unpack_iq2_xs();
    case kIq2S: return unpack_iq2_s();
    case kIq3Xxs: return with_xxs_tail(iq3_entries(0), word(16 + group), 0.5);
    default: return unpack_iq3_s();
  }
}
