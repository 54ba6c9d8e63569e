// Every quantized type unpacks, without loss, into groups of 32 signed bytes. src/formats/*_codecs.cpp describe the
// blocks. Here a block has lost a factor that would misalign it, so what follows that factor lies earlier.

#include "small_floats.glsl"

layout(constant_id = 3) const uint kBlockWords = 1;
layout(constant_id = 4) const uint kBlockGroups = 1;

const uint kQ4_0 = 2, kQ4_1 = 3, kQ5_0 = 6, kQ5_1 = 7, kQ8_0 = 8;
const uint kQ2_K = 10, kQ3_K = 11, kQ4_K = 12, kQ5_K = 13, kQ6_K = 14;
const uint kIq2Xxs = 16, kIq2Xs = 17, kIq3Xxs = 18, kIq4Nl = 20, kIq3S = 21, kIq2S = 22, kIq4Xs = 23;
const uint kMxfp4 = 39, kNvfp4 = 40;

const bool kHasLevels = kType >= kIq2Xxs;
const bool kHasOffsets = !kHasLevels && kType != kQ8_0;
const bool kHalvesDiffer =
    kType == kQ2_K || kType == kQ3_K || kType == kQ6_K || kType == kIq2Xs || kType == kIq2S || kType == kNvfp4;

// A weight is its code times its half's scale, plus its half's offset.
struct Weights {
  uvec4 low, high;
  vec4 factors;  // two scales and two offsets
};

uint block;
uint origin;  // the block's first word
uint group;   // in the block

uint bits(uint value, uint first, int count) { return bitfieldExtract(value, int(first), count); }
uint byte_at(uint index) { return bits(word(origin + index / 4), index % 4 * 8, 8); }
float factor() { return widen_scales(word(the.matrix.factors_at + block / 2) >> block % 2 * 16).x; }

uvec4 spread_to_bytes(uvec4 four_bits) { return (four_bits & 15u) * 0x00204081u & 0x01010101u; }

vec4 factors_around(vec2 scales, float zero) {
  precise vec4 factors = vec4(scales, scales * -zero);
  return factors;
}

// ---- Plain integers ----

// 16 bytes hold the first half in their low nibbles, and the second in their high ones.
Weights nibbles(uint first, vec4 factors) {
  const uvec4 words = four_words(origin + first);
  return Weights(words & 0x0F0F0F0Fu, words >> 4 & 0x0F0F0F0Fu, factors);
}

Weights five_bits(uint first, vec4 factors) {
  Weights weights = nibbles(first + 1, factors);
  const uvec4 fifths = uvec4(word(origin + first)) >> uvec4(0, 4, 8, 12);
  weights.low |= spread_to_bytes(fifths) << 4;
  weights.high |= spread_to_bytes(fifths >> 16) << 4;
  return weights;
}

// From `first` on, each 32 bytes hold `count` bits of each code of 8 / count groups.
Weights with_bits(Weights weights, uint first, uint count, uint place) {
  const uint start = origin + first + group * count / 8 * 8;
  const uint shift = group * count % 8;
  const uint mask = ((1u << count) - 1) * 0x01010101u;
  weights.low |= (four_words(start) >> shift & mask) << place;
  weights.high |= (four_words(start + 4) >> shift & mask) << place;
  return weights;
}

Weights without_bits(vec4 factors) { return Weights(uvec4(0), uvec4(0), factors); }

Weights unpack_q2_k() {
  const uvec2 both = uvec2(byte_at(2 * group), byte_at(2 * group + 1));
  precise vec4 factors = widen_scales(word(origin + 20)).xxyy * vec4(both & 15u, -vec2(both >> 4));
  return with_bits(without_bits(factors), 4, 2, 0);
}

float q3_k_scale(uint run) {
  return int(bits(byte_at(96 + run % 8), run / 8 * 4, 4) | bits(byte_at(104 + run % 4), run / 4 * 2, 2) << 4) - 32;
}

Weights unpack_q3_k() {
  const vec4 factors = factors_around(factor() * vec2(q3_k_scale(2 * group), q3_k_scale(2 * group + 1)), 4);
  return with_bits(with_bits(without_bits(factors), 8, 2, 0), 0, 1, 2);
}

// Of Q4_K and Q5_K.
vec4 six_bit_factors() {
  const uvec4 head = four_words(origin);
  const uvec3 bytes = head.yzw >> group % 4 * 8 & 255u;
  const uvec2 six = group < 4 ? bytes.xy & 63u : uvec2(bytes.z & 15u, bytes.z >> 4) | bytes.xy >> 6 << 4;
  precise vec2 factors = widen_scales(head.x) * vec2(six.x, -float(six.y));
  return factors.xxyy;
}

Weights unpack_q6_k() {
  const int scales = int(word(origin + 48 + group / 2) >> group % 2 * 16);
  const vec4 factors = factors_around(factor() * vec2(bitfieldExtract(scales, 0, 8), bitfieldExtract(scales, 8, 8)), 32);
  const uint start = origin + group / 4 * 16 + group % 2 * 8;
  const uint shift = group % 4 / 2 * 4;
  return with_bits(Weights(four_words(start) >> shift & 0x0F0F0F0Fu, four_words(start + 4) >> shift & 0x0F0F0F0Fu, factors),
                   32, 2, 4);
}

// ---- Codes that are looked up ----

layout(binding = 6) readonly buffer Tables {
  uint stored_level_pairs[kLevelPairs];
  uint codebook[];
};

shared uint level_pairs[kLevelPairs];  // for a byte, its low nibble's level, and 16 bits higher its high nibble's

void load_levels() {
  if (!kHasLevels) return;
  level_pairs[LANE] = stored_level_pairs[LANE];
  barrier();
}

// The levels of four low nibbles, and of four high ones.
uvec2 levels_of(uint codes) {
  const uint front = level_pairs[codes & 255] | level_pairs[codes >> 8 & 255] << 8;
  const uint back = level_pairs[codes >> 16 & 255] | level_pairs[codes >> 24] << 8;
  return uvec2(front & 0xFFFF | back << 16, front >> 16 | back & 0xFFFF0000u);
}

// Each word holds eight consecutive weights.
Weights eights(uvec4 codes, vec2 scales) {
  return Weights(uvec4(levels_of(codes.x), levels_of(codes.y)), uvec4(levels_of(codes.z), levels_of(codes.w)),
                 vec4(scales, 0, 0));
}

Weights nibble_levels(uint first, float scale) {
  const Weights mixed = eights(four_words(origin + first), vec2(scale));
  return Weights(uvec4(mixed.low.xz, mixed.high.xz), uvec4(mixed.low.yw, mixed.high.yw), mixed.factors);
}

Weights unpack_iq4_xs() {
  const uvec2 head = two_words(origin);
  const int scale = int(bits(head.y, 4 * group, 4) | bits(head.x, 16 + 2 * group, 2) << 4) - 32;
  return nibble_levels(2 + 4 * group, widen_scales(head.x).x * scale);
}

Weights unpack_mxfp4() {
  const uint exponent = bits(word(the.matrix.factors_at + block / 4), block % 4 * 8, 8);
  return nibble_levels(0, uintBitsToFloat(exponent < 2 ? 0x00200000u << exponent : exponent - 1 << 23));
}

Weights unpack_nvfp4() {
  const uvec2 stored = uvec2(byte_at(2 * group), byte_at(2 * group + 1));
  const uvec2 halves = mix((stored & 127u) << 7, uvec2(0), equal(stored, uvec2(127)));
  const Weights mixed = eights(four_words(origin + 1 + 4 * group), widen_scales(halves.x | halves.y << 16) * 128);
  return Weights(mixed.low.xzyw, mixed.high.xzyw, mixed.factors);
}

uvec4 bytes_of(uint value) { return uvec4(value) >> uvec4(0, 8, 16, 24) & 255u; }
uvec4 entries_at(uvec4 i) { return uvec4(codebook[i.x], codebook[i.y], codebook[i.z], codebook[i.w]); }

Weights signed_eights(uvec4 entries, uvec4 signs, vec2 scales) {
  return eights(entries | spread_to_bytes(signs) << 3 | spread_to_bytes(signs >> 4) << 7, scales);
}

uvec4 with_eighth_sign(uvec4 signs) { return signs & 127u | uvec4(bitCount(signs & 127u) & 1) << 7; }

vec2 half_step_scales(uvec2 steps, float unit) {
  precise vec2 scales = factor() * (0.5 + vec2(steps)) * unit;
  return scales;
}

vec2 two_half_step_scales(uint both) { return half_step_scales(uvec2(both & 15, both >> 4), 0.25); }

// The tail has four times seven signs, and a scale.
Weights with_xxs_tail(uvec4 entries, uint tail, float unit) {
  return signed_eights(entries, with_eighth_sign(uvec4(tail) >> uvec4(0, 7, 14, 21)), half_step_scales(uvec2(tail >> 28), unit));
}

Weights unpack_iq2_xs() {
  const uvec4 codes = two_words(origin + 2 * group).xxyy >> uvec4(0, 16, 0, 16);
  return signed_eights(entries_at(codes & 511u), with_eighth_sign(codes >> 9), two_half_step_scales(byte_at(64 + group)));
}

Weights unpack_iq2_s() {
  const uvec4 indices = bytes_of(word(origin + group)) | (uvec4(byte_at(64 + group)) >> uvec4(0, 2, 4, 6) & 3u) << 8;
  return signed_eights(entries_at(indices), bytes_of(word(origin + 8 + group)), two_half_step_scales(byte_at(72 + group)));
}

uvec4 iq3_entries(uint ninth_bits) {
  const uvec4 ninths = uvec4(ninth_bits) >> uvec4(0, 1, 2, 3);
  const uvec4 front = entries_at(bytes_of(word(origin + 2 * group)) | (ninths & 1u) << 8);
  const uvec4 back = entries_at(bytes_of(word(origin + 2 * group + 1)) | (ninths & 16u) << 4);
  return uvec4(front.xz, back.xz) | uvec4(front.yw, back.yw) << 4;
}

Weights unpack_iq3_s() {
  const float scale = factor() * (1 + 2 * bits(word(origin + 26), 4 * group, 4));
  return signed_eights(iq3_entries(byte_at(64 + group)), bytes_of(word(origin + 18 + group)), vec2(scale));
}

Weights unpack_group(uint index) {
  block = index / kBlockGroups;
  origin = block * kBlockWords;
  group = index % kBlockGroups;
  if (kType == kQ8_0) return Weights(four_words(origin), four_words(origin + 4), vec4(factor()));
  if (kType == kQ4_0) return nibbles(0, factors_around(vec2(factor()), 8));
  if (kType == kQ4_1) return nibbles(1, widen_scales(word(origin)).xxyy);
  if (kType == kQ5_0) return five_bits(0, factors_around(vec2(factor()), 16));
  if (kType == kQ5_1) return five_bits(1, widen_scales(word(origin)).xxyy);
  if (kType == kQ2_K) return unpack_q2_k();
  if (kType == kQ3_K) return unpack_q3_k();
  if (kType == kQ4_K) return with_bits(without_bits(six_bit_factors()), 4, 4, 0);
  if (kType == kQ5_K) return with_bits(with_bits(without_bits(six_bit_factors()), 12, 4, 0), 4, 1, 4);
  if (kType == kQ6_K) return unpack_q6_k();
  if (kType == kIq4Nl) return nibble_levels(0, factor());
  if (kType == kIq4Xs) return unpack_iq4_xs();
  if (kType == kMxfp4) return unpack_mxfp4();
  if (kType == kNvfp4) return unpack_nvfp4();
  if (kType == kIq2Xxs) return with_xxs_tail(entries_at(bytes_of(word(origin + 2 * group))), word(origin + 2 * group + 1), 0.25);
  if (kType == kIq2Xs) return unpack_iq2_xs();
  if (kType == kIq2S) return unpack_iq2_s();
  if (kType == kIq3Xxs) return with_xxs_tail(iq3_entries(0), word(origin + 16 + group), 0.5);
  return unpack_iq3_s();
}
