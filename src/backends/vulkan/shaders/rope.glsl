// RoPE. The host works out each row's cosines and sines, in double precision. The shader has declared `angles`, and
// `inputs` with the heads.

float turned(uint row, uint head_start, uint dimension, uint pair_count) {
  const bool turns = dimension < 2 * pair_count;
  const bool is_first = dimension < pair_count;
  const uint pair = !turns ? 0 : is_first ? dimension : dimension - pair_count;
  const uint angle = row_start(row, 2 * pair_count) + pair;
  const float value = inputs[head_start + dimension];
  const float twin = inputs[head_start + pair + (is_first ? pair_count : 0)];
  precise float result = fma(value, angles[angle], (is_first ? -twin : twin) * angles[angle + pair_count]);
  return turns ? result : value;
}
