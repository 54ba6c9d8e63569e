#include "plan/weight.h"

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

}  // namespace

std::span<const std::byte> WeightReader::blocks(const Weight& weight, size_t row) {
  const Tensor& tensor = *weight.tensor;
  const BlockFormat& stored = format_of(tensor.type.value());
  const size_t stored_bytes = stored.row_bytes(weight.columns);
  row = stored_row(weight, row);
  if (!weight.transposed && stored.type == weight.type) return tensor.data.subspan(row * stored_bytes, stored_bytes);

  floats_.resize(weight.columns);
  if (weight.transposed) {
    for (size_t column = 0; column < weight.columns; ++column) {
      stored.decode(&tensor.data[(column * tensor.shape.back() + row) * stored.bytes], &floats_[column]);
    }
  } else {
    decode_blocks(stored.type, tensor.data.subspan(row * stored_bytes, stored_bytes), floats_);
  }
  blocks_.resize(weight.row_bytes());
  encode_blocks(weight.type, floats_, blocks_);
  return blocks_;
}

void WeightReader::decode(const Weight& weight, size_t row, std::span<float> out) {
  decode_blocks(weight.type, blocks(weight, row), out);
}

std::vector<float> WeightReader::vector(const Weight& weight) {
  std::vector<float> values(weight.rows);
  for (size_t row = 0; row < weight.rows; ++row) decode(weight, row, {&values[row], 1});
  return values;
}

}  // namespace samovar
