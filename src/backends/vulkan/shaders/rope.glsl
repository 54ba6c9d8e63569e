// Rotary position embedding (RoPE), in the NeoX layout. The including shader must declare `angles`, which
// rope_angles.comp computes, and `inputs` with the heads.

float apply_rope(uint row, uint head_start, uint dimension, uint pair_count) {
  const bool rotates = dimension < 2 * pair_count;
  const bool is_first = dimension < pair_count;
  const uint pair = !rotates ? 0 : is_first ? dimension : dimension - pair_count;
  const uint angle = row_start(row, 2 * pair_count) + pair;
  const float value = inputs[head_start + dimension];
  const float partner = inputs[head_start + pair + (is_first ? pair_count : 0)];
  precise float result = fma(value, angles[angle], (is_first ? -partner : partner) * angles[angle + pair_count]);
  return rotates ? result : value;
}
