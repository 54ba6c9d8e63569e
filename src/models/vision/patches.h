// The host's part of a vision model: it cuts a picture into patches for the tower, and merges the tower's rows.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "media/resize.h"
#include "models/vision/vision_model.h"

namespace samovar {

// How pictures become a tower's input. A patch's row is [colour][line][column] of its pixels, and then its learned
// position embedding, if the tower has any.
struct PatchFormat {
  size_t side = 0;  // in pixels
  ResizeFilter filter = ResizeFilter::bicubic;
  std::array<std::array<float, 256>, 3> levels{};  // [colour][byte]: the normalised value
  size_t position_width = 0;

  size_t pixel_width() const { return 3 * side * side; }

  // The patches of a rectangle of the picture. Their position embeddings are zeros.
  RowGrid cut(const Picture& picture, PictureSize size, size_t left = 0, size_t top = 0) const;
  // The same for the whole picture, after resizing it.
  RowGrid resize_and_cut(const Picture& picture, PictureSize size) const;
  // Adds `factor` times the row `row` of `table` to one patch's position embedding.
  void add_position(RowGrid& patches, size_t patch, std::span<const float> table, size_t row, float factor = 1) const;
};

// [count][columns]
std::vector<float> read_table_rows(const Weight& table, size_t first, size_t count);

enum class Merging {
  stacked,      // [patch][width], which is also known as pixel shuffle
  interleaved,  // [width][patch]
  mean,
};

// Makes one row of each square of `side` x `side` rows.
RowGrid merge_patches(const RowGrid& patches, size_t side, Merging merging);

}  // namespace samovar
