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
  const Tensor* tensor;  // of floats, or of bytes that are exponents with a bias of 127
  size_t tile_rows;
  size_t tile_columns;

  bool operator==(const TileScales&) const = default;
};

// A vector is a matrix of one column, so that slices and row orders apply to biases as they do to their matrices.
struct Weight {
  const Tensor* tensor = nullptr;
  size_t rows = 0;
  size_t columns = 1;
  BlockType type = BlockType::f32;  // to compute with; not the tensor's own when quantizing at load

  size_t first_row = 0;     // in the tensor, which may hold several weights
  bool transposed = false;  // the tensor is [columns, rows]
  // If not 0, the tensor holds heads of this many rows, with row i of a head's first half beside row i of its second.
  size_t interleaved_head = 0;
  std::optional<TileScales> scales;

  bool operator==(const Weight&) const = default;
  size_t row_bytes() const { return format_of(type).row_bytes(columns); }

  // How many scales a row's blocks still need. Converting a row applies them.
  size_t scale_count() const { return scales && tensor->type == type ? divide_up(columns, scales->tile_columns) : 0; }
  float scale(size_t row, size_t index) const;
};

// Reads rows of weights. It holds the buffers for that, so use one for each thread.
class WeightReader {
 public:
  // Reading rows of up to `columns` weights then allocates nothing.
  explicit WeightReader(size_t columns = 0) : floats_(columns), blocks_(columns * sizeof(float)) {}

  // The row in weight.type: the file's own bytes where possible, else a buffer that lasts until the next call.
  std::span<const std::byte> blocks(const Weight& weight, size_t row);

  // With its scales applied.
  void decode(const Weight& weight, size_t row, std::span<float> out);

  // All of a weight of one column.
  std::vector<float> vector(const Weight& weight);

 private:
  std::vector<float> floats_;
  std::vector<std::byte> blocks_;
};

}  // namespace samovar
