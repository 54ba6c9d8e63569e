#include "models/checkpoint/stored_weights.h"

#include <fmt/format.h>

namespace samovar {
namespace {

using Shape = std::vector<uint64_t>;
using RowPart = TensorLayout::Part;

[[noreturn]] void fail_shape(const Tensor& tensor, const Shape& expected) {
  fail("{}: tensor {} has the shape [{}], but the model's settings call for [{}]. The model is damaged.", tensor.file,
       tensor.name, fmt::join(tensor.shape, ", "), fmt::join(expected, ", "));
}

// Ignores dimensions of size 1, which some formats keep and others drop.
void check_shape(const Tensor& tensor, const Shape& expected) {
  Shape stored = tensor.shape;
  Shape wanted = expected;
  std::erase(stored, 1);
  std::erase(wanted, 1);
  if (stored != wanted || tensor.shape.empty() || tensor.shape.back() != expected.back()) fail_shape(tensor, expected);
}

void check_bytes(const Tensor& tensor, const Shape& expected) {
  check_shape(tensor, expected);
  if (tensor.type_name == "U8" && tensor.size == element_count(expected)) return;
  fail("{}: tensor {} has the type {}, and should hold bytes.", tensor.file, tensor.name, tensor.type_name);
}

BlockType supported_type(const Tensor& tensor) {
  if (tensor.type) return *tensor.type;
  std::vector<std::string_view> names;
  for (const BlockFormat& format : block_formats()) names.push_back(format.name);
  fail("{}: tensor {} has the type {}, which samovar cannot run. Use a version of the model in {}.", tensor.file,
       tensor.name, tensor.type_name, fmt::join(names, ", "));
}

BlockType float_type(const Tensor& tensor) {
  if (format_of(supported_type(tensor)).weights == 1) return *tensor.type;
  fail("{}: tensor {} has the type {}, and should hold floats.", tensor.file, tensor.name, tensor.type_name);
}

size_t part_count(const FoundTensor& found) { return found.layout.part == RowPart::whole ? 1 : 2; }

Shape shape_of(const FoundTensor& found, size_t rows, size_t columns, ExpertIndex expert) {
  Shape shape{rows * part_count(found), columns};
  if (found.layout.is_transposed) std::swap(shape[0], shape[1]);
  if (found.is_stacked) shape.insert(shape.begin(), expert.total);
  return shape;
}

Weight weight_in_tensor(const FoundTensor& found, size_t rows, size_t columns, ExpertIndex expert, BlockType type) {
  const TensorLayout& layout = found.layout;
  const size_t experts_before = found.is_stacked ? expert.index : 0;
  Weight weight{.tensor = found.tensor, .rows = rows, .columns = columns, .type = type, .change = layout.change};
  if (layout.change != ValueTransform::none) weight.type = BlockType::f32;
  if (layout.part == RowPart::second_half || layout.part == RowPart::odd) weight.first_row = rows;
  if (layout.part == RowPart::even || layout.part == RowPart::odd) weight.row_order = {2, rows};
  if (layout.is_transposed) {
    weight.transposed_from = experts_before * columns;
  } else {
    weight.first_row += experts_before * rows * part_count(found);
  }
  return weight;
}

}  // namespace

Weight stored_matrix(const FoundTensor& found, size_t rows, size_t columns, ExpertIndex expert) {
  const BlockType type = found.layout.is_transposed ? float_type(*found.tensor) : supported_type(*found.tensor);
  check_shape(*found.tensor, shape_of(found, rows, columns, expert));
  return weight_in_tensor(found, rows, columns, expert, type);
}

Weight stored_mxfp4_matrix(FoundTensor codes, const Tensor& exponents, size_t rows, size_t columns,
                           ExpertIndex expert) {
  const BlockFormat& format = format_of(BlockType::mxfp4);
  codes.layout.is_transposed = false;
  if (columns % format.weights != 0) fail_shape(*codes.tensor, shape_of(codes, rows, columns, expert));
  Shape shape = shape_of(codes, rows, columns / format.weights, expert);
  check_bytes(exponents, shape);
  shape.push_back(format.bytes - 1);
  check_bytes(*codes.tensor, shape);
  Weight weight = weight_in_tensor(codes, rows, columns, expert, format.type);
  weight.mxfp4_exponents = &exponents;
  return weight;
}

Weight stored_flat_matrix(const FoundTensor& found, size_t rows, size_t columns) {
  const Tensor& tensor = *found.tensor;
  if (tensor.shape.empty() || element_count(tensor.shape) != rows * columns) fail_shape(tensor, {rows, columns});
  const BlockType type = tensor.shape.back() == columns ? supported_type(tensor) : float_type(tensor);
  return weight_in_tensor(found, rows, columns, {}, type);
}

Weight stored_vector(const FoundTensor& found, size_t size, ExpertIndex expert) {
  FoundTensor untransposed = found;
  untransposed.layout.is_transposed = false;
  const BlockType type = float_type(*found.tensor);
  Shape shape = shape_of(untransposed, size, 1, expert);
  shape.pop_back();
  if (element_count(found.tensor->shape) != element_count(shape)) fail_shape(*found.tensor, shape);
  return weight_in_tensor(untransposed, size, 1, expert, type);
}

}  // namespace samovar
