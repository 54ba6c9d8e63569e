#include "models/checkpoint/stored_weights.h"

#include <fmt/format.h>

namespace samovar {
namespace {

using Shape = std::vector<uint64_t>;
using Part = Storage::Part;

[[noreturn]] void fail_shape(const Tensor& tensor, const Shape& expected) {
  fail("{}: tensor {} has the shape [{}], but the model's settings call for [{}]. The model is damaged.", tensor.file,
       tensor.name, fmt::join(tensor.shape, ", "), fmt::join(expected, ", "));
}

// Formats differ in the extents of 1 that they keep.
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

size_t part_count(const FoundTensor& found) { return found.storage.part == Part::whole ? 1 : 2; }

Shape shape_of(const FoundTensor& found, size_t rows, size_t columns, ExpertChoice expert) {
  Shape shape{rows * part_count(found), columns};
  if (found.storage.is_transposed) std::swap(shape[0], shape[1]);
  if (found.is_stacked) shape.insert(shape.begin(), expert.of);
  return shape;
}

Weight placed(const FoundTensor& found, size_t rows, size_t columns, ExpertChoice expert, BlockType type) {
  const Storage& storage = found.storage;
  const size_t before = found.is_stacked ? expert.index : 0;
  Weight weight{.tensor = found.tensor, .rows = rows, .columns = columns, .type = type, .change = storage.change};
  if (storage.change != Change::none) weight.type = BlockType::f32;
  if (storage.part == Part::second_half || storage.part == Part::odd) weight.first_row = rows;
  if (storage.part == Part::even || storage.part == Part::odd) weight.row_order = {2, rows};
  if (storage.is_transposed) {
    weight.transposed_from = before * columns;
  } else {
    weight.first_row += before * rows * part_count(found);
  }
  return weight;
}

}  // namespace

Weight stored_matrix(const FoundTensor& found, size_t rows, size_t columns, ExpertChoice expert) {
  const BlockType type = found.storage.is_transposed ? float_type(*found.tensor) : supported_type(*found.tensor);
  check_shape(*found.tensor, shape_of(found, rows, columns, expert));
  return placed(found, rows, columns, expert, type);
}

Weight stored_mxfp4_matrix(FoundTensor codes, const Tensor& exponents, size_t rows, size_t columns,
                           ExpertChoice expert) {
  const BlockFormat& format = format_of(BlockType::mxfp4);
  codes.storage.is_transposed = false;
  if (columns % format.weights != 0) fail_shape(*codes.tensor, shape_of(codes, rows, columns, expert));
  Shape shape = shape_of(codes, rows, columns / format.weights, expert);
  check_bytes(exponents, shape);
  shape.push_back(format.bytes - 1);
  check_bytes(*codes.tensor, shape);
  Weight weight = placed(codes, rows, columns, expert, format.type);
  weight.mxfp4_exponents = &exponents;
  return weight;
}

Weight stored_vector(const FoundTensor& found, size_t size, ExpertChoice expert) {
  FoundTensor upright = found;
  upright.storage.is_transposed = false;
  const BlockType type = float_type(*found.tensor);
  Shape shape = shape_of(upright, size, 1, expert);
  shape.pop_back();
  if (element_count(found.tensor->shape) != element_count(shape)) fail_shape(*found.tensor, shape);
  return placed(upright, size, 1, expert, type);
}

}  // namespace samovar
