// A matrix or vector as the plan means it, whatever way the checkpoint stores it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/sizes.h"
#include "formats/tensor.h"

namespace samovar {

// Factors that a tensor's stored numbers are multiplied by: one for each tile, row of tiles after row of tiles.
struct TileScales {
  const Tensor* tensor;  // of floats, or of bytes that are exponents with a bias of 127; null if all are 1
  size_t tile_rows;
  size_t tile_columns;
  float factor = 1;  // of them all

  bool operator==(const TileScales&) const = default;
};

// From `start` on, indices count through grids of [outer][inner][unit], which are stored as [inner][outer][unit].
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

// What turns a stored number into the one that is meant.
enum class Change { none, plus_one, negated_exponential };

struct ColumnPart {
  size_t first;
  size_t of;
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
  const Tensor* mxfp4_exponents = nullptr;  // `tensor` then has only the codes, in the order of their weights
  std::optional<TileScales> scales;
  Change change = Change::none;
  std::optional<ColumnPart> part;  // if it has only some columns; before `column_order` applies

  bool operator==(const Weight&) const = default;
  size_t row_bytes() const { return format_of(type).row_bytes(columns); }
  BlockType stored_type() const { return mxfp4_exponents != nullptr ? BlockType::mxfp4 : tensor->type.value(); }
  bool keeps_its_bits() const { return stored_type() == type && !transposed_from && change == Change::none; }

  // How many scales a row's blocks still need. Converting a row applies them.
  size_t scale_count() const { return scales && keeps_its_bits() ? divide_up(columns, scales->tile_columns) : 0; }
  float scale(size_t row, size_t index) const;

  Weight some_rows(size_t first, size_t count) const;
  Weight some_columns(size_t first, size_t count) const;  // from a multiple of column_unit()
  size_t column_unit() const;
};

// Reads rows of weights. It holds the buffers for that, so use one for each thread.
class WeightReader {
 public:
  // Reading rows of up to `columns` weights then allocates nothing.
  explicit WeightReader(size_t columns = 0) : floats_(columns), stored_(columns * sizeof(float)), blocks_(stored_) {}

  // The row in weight.type: the file's own bytes where possible, else a buffer that lasts until the next call.
  std::span<const std::byte> blocks(const Weight& weight, size_t row);

  // With its scales applied.
  void decode(const Weight& weight, size_t row, std::span<float> out);

  // All of a weight of one column.
  std::vector<float> vector(const Weight& weight);

 private:
  std::span<const std::byte> stored_blocks(const Weight& weight, size_t row);
  void read_column(const Weight& weight, size_t row);

  std::vector<float> floats_;
  std::vector<std::byte> stored_;
  std::vector<std::byte> blocks_;
  std::optional<Weight> decoded_for_;  // the last quantized weight that was read across its blocks
  std::vector<float> decoded_;         // its part of the tensor
};

}  // namespace samovar
