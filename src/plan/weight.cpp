#include "plan/weight.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace samovar {
namespace {

size_t stored_row(const Weight& weight, size_t row) { return weight.row_order(weight.first_row + row); }

ColumnPart part_of(const Weight& weight) { return weight.part.value_or(ColumnPart{0, weight.columns}); }

// `row` and `column` are indices into the stored tensor, whose rows are `width` long.
float stored_scale(const TileScales& scales, size_t width, size_t row, size_t column) {
  if (scales.tensor == nullptr) return scales.factor;
  const size_t index = row / scales.tile_rows * divide_up(width, scales.tile_columns) + column / scales.tile_columns;
  const Tensor& stored = *scales.tensor;
  if (!stored.type) return std::ldexp(scales.factor, std::to_integer<int>(stored.data[index]) - 127);
  const BlockFormat& format = format_of(*stored.type);
  float value = 0;
  format.dequantize(&stored.data[index * format.bytes], &value);
  return value * scales.factor;
}

// Builds GGUF's MXFP4 block: the exponent, and then 16 bytes, of which byte i holds the codes of weights i and i + 16.
void join_mxfp4_block(std::byte exponent, const std::byte* codes, std::byte* block) {
  const auto code = [codes](size_t i) { return codes[i / 2] >> (i % 2 * 4) & std::byte{15}; };
  block[0] = exponent;
  for (size_t i = 0; i < 16; ++i) block[1 + i] = code(i) | code(i + 16) << 4;
}

void apply_scales(const Weight& weight, size_t row, std::span<float> values) {
  const size_t width = weight.scales->tile_columns;
  for (size_t first = 0; first < values.size(); first += width) {
    const float scale = weight.scale(row, first / width);
    for (float& value : values.subspan(first, std::min(width, values.size() - first))) value *= scale;
  }
}

}  // namespace

size_t Reordering::operator()(size_t index) const {
  if (is_none() || index < start) return index;
  const size_t cell = (index - start) / unit % (outer * inner);
  return index + (cell % inner * outer + cell / inner - cell) * unit;
}

float Weight::scale(size_t row, size_t index) const {
  const ColumnPart own = part_of(*this);
  return stored_scale(*scales, own.of, stored_row(*this, row), column_order(own.first + index * scales->tile_columns));
}

Weight Weight::some_rows(size_t first, size_t count) const {
  Weight result = *this;
  result.first_row += first;
  result.rows = count;
  return result;
}

Weight Weight::some_columns(size_t first, size_t count) const {
  Weight result = *this;
  result.columns = count;
  if (transposed_from) {
    result.transposed_from = *transposed_from + first;
  } else {
    result.part = {part_of(*this).first + first, part_of(*this).of};
  }
  return result;
}

size_t Weight::column_unit() const {
  const size_t block = std::lcm(format_of(type).weights, format_of(stored_type()).weights);
  return scales && scales->tile_columns < columns ? std::lcm(block, scales->tile_columns) : block;
}

std::span<const std::byte> WeightReader::stored_blocks(const Weight& weight, size_t row) {
  const BlockFormat& format = format_of(weight.stored_type());
  const size_t count = weight.columns / format.weights;
  const size_t start = stored_row(weight, row) * (part_of(weight).of / format.weights);
  const size_t skipped = part_of(weight).first / format.weights;
  const size_t first = start + skipped;
  const std::span<const std::byte> data = weight.tensor->data;
  if (weight.mxfp4_exponents == nullptr && weight.column_order.is_none()) {
    return data.subspan(first * format.bytes, count * format.bytes);
  }
  stored_.resize(count * format.bytes);
  for (size_t i = 0; i < count; ++i) {
    std::byte* block = &stored_[i * format.bytes];
    if (weight.mxfp4_exponents != nullptr) {
      join_mxfp4_block(weight.mxfp4_exponents->data[first + i], &data[(first + i) * (format.bytes - 1)], block);
    } else {
      std::copy_n(&data[(start + weight.column_order(skipped + i)) * format.bytes], format.bytes, block);
    }
  }
  return stored_;
}

void WeightReader::read_column(const Weight& weight, size_t row) {
  const BlockFormat& format = format_of(weight.stored_type());
  const size_t width = weight.tensor->shape.back();
  const size_t column = stored_row(weight, row);
  const size_t first = *weight.transposed_from;
  const auto data =
      weight.tensor->data.subspan(first * format.row_bytes(width), weight.columns * format.row_bytes(width));
  if (format.weights > 1 && decoded_for_ != weight) {
    decoded_.resize(weight.columns * width);
    dequantize_blocks(format.type, data, decoded_);
    decoded_for_ = weight;
  }
  for (size_t i = 0; i < weight.columns; ++i) {
    if (format.weights > 1) {
      floats_[i] = decoded_[i * width + column];
    } else {
      format.dequantize(&data[(i * width + column) * format.bytes], &floats_[i]);
    }
    if (weight.scales) floats_[i] *= stored_scale(*weight.scales, width, first + i, column);
  }
}

std::span<const std::byte> WeightReader::blocks(const Weight& weight, size_t row) {
  if (weight.keeps_its_bits()) return stored_blocks(weight, row);

  floats_.resize(weight.columns);
  if (weight.transposed_from) {
    read_column(weight, row);
  } else {
    dequantize_blocks(weight.stored_type(), stored_blocks(weight, row), floats_);
    if (weight.scales) apply_scales(weight, row, floats_);
  }
  if (weight.change != ValueTransform::none) {
    for (float& value : floats_) value = weight.change == ValueTransform::plus_one ? value + 1 : -std::exp(value);
  }
  blocks_.resize(weight.row_bytes());
  quantize_blocks(weight.type, floats_, blocks_);
  return blocks_;
}

void WeightReader::decode(const Weight& weight, size_t row, std::span<float> out) {
  dequantize_blocks(weight.type, blocks(weight, row), out);
  if (weight.scale_count() > 0) apply_scales(weight, row, out);
}

std::vector<float> WeightReader::vector(const Weight& weight) {
  std::vector<float> values(weight.rows);
  for (size_t row = 0; row < weight.rows; ++row) decode(weight, row, {&values[row], 1});
  return values;
}

}  // namespace samovar
