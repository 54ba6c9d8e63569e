// A weight is a view of a checkpoint's tensor as the matrix or vector that the plan needs. The view records any
// slicing, permutation, transposition, scaling and quantization, and WeightReader applies them row by row.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/sizes.h"
#include "formats/tensor.h"

namespace samovar {

// Factors that a tensor's stored numbers are multiplied by, as in FP8 checkpoints: [row of tiles][column of tiles].
struct TileScales {
  const Tensor* tensor;  // floats, or E8M0 bytes (exponents with a bias of 127); null if all scales are 1
  size_t tile_rows;
  size_t tile_columns;
  float factor = 1;  // multiplies every scale

  bool operator==(const TileScales&) const = default;
};

// A permutation of rows or columns, which maps the plan's index to the stored one. From `start` on, the plan sees
// consecutive grids of [outer][inner][unit], and the checkpoint stores each as [inner][outer][unit].
struct Reordering {
  size_t outer = 1;
  size_t inner = 1;
  size_t unit = 1;
  size_t start = 0;

  size_t operator()(size_t index) const;
  bool is_none() const { return outer == 1 || inner == 1; }
  Reordering inverse() const { return {inner, outer, unit, start}; }
  bool operator==(const Reordering&) const = default;
};

// A function that is applied to each stored number x: x + 1 (Gemma's norm gains), or -exp(x) (Mamba's A_log).
enum class ValueTransform { none, plus_one, negated_exponential };

// Where a column shard lies in the whole matrix.
struct ColumnPart {
  size_t first;
  size_t of;  // the whole matrix's number of columns
  bool operator==(const ColumnPart&) const = default;
};

// A vector is a matrix of one column, so that slices and row orders apply to biases as they do to their matrices.
struct Weight {
  const Tensor* tensor = nullptr;
  size_t rows = 0;
  size_t columns = 1;
  BlockType type = BlockType::f32;  // to compute with; not the tensor's own when quantizing at load
  bool is_quantizable = true;

  size_t first_row = 0;  // in the tensor, which may hold several weights; before `row_order` applies
  Reordering row_order;
  Reordering column_order;                  // only for floats
  std::optional<size_t> transposed_from;    // rows are the tensor's columns, from this row of it on
  const Tensor* mxfp4_exponents = nullptr;  // if set, `tensor` has only the 4-bit codes, in sequential order
  std::optional<TileScales> scales;
  ValueTransform change = ValueTransform::none;
  std::optional<ColumnPart> part;  // set for a column shard; before `column_order` applies

  bool operator==(const Weight&) const = default;
  size_t row_bytes() const { return format_of(type).row_bytes(columns); }
  BlockType stored_type() const { return mxfp4_exponents != nullptr ? BlockType::mxfp4 : tensor->type.value(); }
  bool keeps_its_bits() const { return stored_type() == type && !transposed_from && change == ValueTransform::none; }

  // The number of scales that a back end must apply to each row of WeightReader::blocks(). It is 0 for a weight that is
  // converted, since the conversion applies them.
  size_t scale_count() const { return scales && keeps_its_bits() ? divide_up(columns, scales->tile_columns) : 0; }
  float scale(size_t row, size_t index) const;

  Weight some_rows(size_t first, size_t count) const;
  Weight some_columns(size_t first, size_t count) const;  // from a multiple of column_unit()
  size_t column_unit() const;  // a cut at a multiple of this splits no quantization block and no tile of scales
};

// Reads rows of weights. It holds the buffers for that, so use one for each thread.
class WeightReader {
 public:
  // Reserves buffers, so that reading rows of up to `columns` weights allocates nothing.
  explicit WeightReader(size_t columns = 0) : floats_(columns), stored_(columns * sizeof(float)), blocks_(stored_) {}

  // The row in weight.type: the file's own bytes where possible, else a buffer that lasts until the next call.
  std::span<const std::byte> blocks(const Weight& weight, size_t row);

  // The row as floats, with its scales applied.
  void decode(const Weight& weight, size_t row, std::span<float> out);

  // All values of a weight that has one column.
  std::vector<float> vector(const Weight& weight);

 private:
  std::span<const std::byte> stored_blocks(const Weight& weight, size_t row);
  void read_column(const Weight& weight, size_t row);

  std::vector<float> floats_;
  std::vector<std::byte> stored_;
  std::vector<std::byte> blocks_;
  // A row of a transposed quantized weight crosses all its blocks, so the last such weight is kept decoded.
  std::optional<Weight> decoded_for_;
  std::vector<float> decoded_;  // [weight's columns][tensor's columns]
};

}  // namespace samovar
