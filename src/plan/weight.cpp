#include "plan/weight.h"

#include <algorithm>
#include <cmath>

namespace samovar {
namespace {

size_t stored_row(const Weight& weight, size_t row) {
  if (weight.interleaved_head != 0) {
    const size_t half = weight.interleaved_head / 2;
    const size_t in_head = row % weight.interleaved_head;
    row += 2 * (in_head % half) + in_head / half - in_head;
  }
  return weight.first_row + row;
}

void apply_scales(const Weight& weight, size_t row, std::span<float> values) {
  const size_t width = weight.scales->tile_columns;
  for (size_t first = 0; first < values.size(); first += width) {
    const float scale = weight.scale(row, first / width);
    for (float& value : values.subspan(first, std::min(width, values.size() - first))) value *= scale;
  }
}

}  // namespace

float Weight::scale(size_t row, size_t index) const {
  index += stored_row(*this, row) / scales->tile_rows * divide_up(columns, scales->tile_columns);
  const Tensor& stored = *scales->tensor;
  if (!stored.type) return std::ldexp(1.F, std::to_integer<int>(stored.data[index]) - 127);
  const BlockFormat& format = format_of(*stored.type);
  float value = 0;
  format.decode(&stored.data[index * format.bytes], &value);
  return value;
}

std::span<const std::byte> WeightReader::blocks(const Weight& weight, size_t row) {
  const Tensor& tensor = *weight.tensor;
  const BlockFormat& stored = format_of(tensor.type.value());
  const size_t stored_bytes = stored.row_bytes(weight.columns);
  const size_t place = stored_row(weight, row);
  if (!weight.transposed && stored.type == weight.type) return tensor.data.subspan(place * stored_bytes, stored_bytes);

  floats_.resize(weight.columns);
  if (weight.transposed) {
    for (size_t column = 0; column < weight.columns; ++column) {
      stored.decode(&tensor.data[(column * tensor.shape.back() + place) * stored.bytes], &floats_[column]);
    }
  } else {
    decode_blocks(stored.type, tensor.data.subspan(place * stored_bytes, stored_bytes), floats_);
  }
  if (weight.scales && weight.scale_count() == 0) apply_scales(weight, row, floats_);
  blocks_.resize(weight.row_bytes());
  encode_blocks(weight.type, floats_, blocks_);
  return blocks_;
}

void WeightReader::decode(const Weight& weight, size_t row, std::span<float> out) {
  decode_blocks(weight.type, blocks(weight, row), out);
  if (weight.scale_count() > 0) apply_scales(weight, row, out);
}

std::vector<float> WeightReader::vector(const Weight& weight) {
  std::vector<float> values(weight.rows);
  for (size_t row = 0; row < weight.rows; ++row) decode(weight, row, {&values[row], 1});
  return values;
}

}  // namespace samovar
