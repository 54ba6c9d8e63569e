#include "models/vision/patches.h"

#include <algorithm>

namespace samovar {

RowGrid PatchFormat::cut(const Picture& picture, PictureSize size, size_t left, size_t top) const {
  RowGrid patches{size.height / side, size.width / side};
  const size_t width = pixel_width() + position_width;
  patches.values.resize(patches.count() * width);
  for (size_t patch = 0; patch < patches.count(); ++patch) {
    const size_t corner =
        (top + patch / patches.columns * side) * picture.size.width + left + patch % patches.columns * side;
    float* out = &patches.values[patch * width];
    for (size_t colour = 0; colour < 3; ++colour) {
      for (size_t line = 0; line < side; ++line) {
        const uint8_t* bytes = &picture.pixels[(corner + line * picture.size.width) * 3 + colour];
        for (size_t column = 0; column < side; ++column) *out++ = levels[colour][bytes[column * 3]];
      }
    }
  }
  return patches;
}

RowGrid PatchFormat::resize_and_cut(const Picture& picture, PictureSize size) const {
  return cut(resize(picture, size, filter), size);
}

void PatchFormat::add_position(RowGrid& patches, size_t patch, std::span<const float> table, size_t row,
                               float factor) const {
  float* out = &patches.values[patch * (pixel_width() + position_width) + pixel_width()];
  const float* in = &table[row * position_width];
  for (size_t i = 0; i < position_width; ++i) out[i] += factor * in[i];
}

std::vector<float> read_table_rows(const Weight& table, size_t first, size_t count) {
  std::vector<float> values(count * table.columns);
  WeightReader reader;
  for (size_t row = 0; row < count; ++row)
    reader.decode(table, first + row, std::span(values).subspan(row * table.columns, table.columns));
  return values;
}

RowGrid merge_patches(const RowGrid& patches, size_t side, Merging merging) {
  const size_t width = patches.values.size() / patches.count();
  const size_t area = side * side;
  const size_t merged_width = merging == Merging::mean ? width : area * width;
  RowGrid merged{patches.lines / side, patches.columns / side};
  merged.values.resize(merged.count() * merged_width);
  for (size_t row = 0; row < merged.count(); ++row) {
    const size_t corner = (row / merged.columns * patches.columns + row % merged.columns) * side;
    float* out = &merged.values[row * merged_width];
    for (size_t patch = 0; patch < area; ++patch) {
      const float* in = &patches.values[(corner + patch / side * patches.columns + patch % side) * width];
      if (merging == Merging::stacked) {
        std::copy_n(in, width, out + patch * width);
      } else if (merging == Merging::interleaved) {
        for (size_t i = 0; i < width; ++i) out[i * area + patch] = in[i];
      } else {
        for (size_t i = 0; i < width; ++i) out[i] += in[i] / static_cast<float>(area);
      }
    }
  }
  return merged;
}

}  // namespace samovar
