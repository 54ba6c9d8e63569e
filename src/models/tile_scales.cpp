#include "models/tile_scales.h"

#include <fmt/format.h>

namespace samovar {
namespace {

// Scales are floats, or bytes that hold exponents (E8M0).
bool holds_scales(const Tensor& scales) {
  if (scales.type) return format_of(*scales.type).weights == 1;
  return (scales.type_name == "U8" || scales.type_name == "F8_E8M0") && scales.size == element_count(scales.shape);
}

// The block sizes in quantization_config, each [rows, columns]. Each quantization tool has its own key, and some have
// one for each group of layers. Older tools write the string "128x128".
std::vector<Settings::Integers> block_sizes(const Settings& settings) {
  constexpr std::string_view kGroup = "quantization_config.";
  std::vector<Settings::Integers> sizes;
  const auto& values = settings.values();
  for (auto entry = values.lower_bound(kGroup); entry != values.end() && entry->first.starts_with(kGroup); ++entry) {
    if (!entry->first.ends_with(".weight_block_size") && !entry->first.ends_with(".block_structure")) continue;
    if (const auto* size = std::get_if<Settings::Integers>(&entry->second)) sizes.push_back(*size);
    if (entry->second == Settings::Value("128x128")) sizes.push_back({128, 128});
  }
  return sizes;
}

}  // namespace

TileScales tile_scales(const Tensor& scales, const Tensor& matrix, const Settings& settings) {
  if (!holds_scales(scales)) {
    fail("{}: tensor {} has the type {}, and should hold floats.", scales.file, scales.name, scales.type_name);
  }
  const uint64_t columns = matrix.shape.back();
  const uint64_t rows = element_count(matrix.shape) / columns;
  const uint64_t count = element_count(scales.shape);
  for (const Settings::Integers& size : block_sizes(settings)) {
    if (size.size() != 2 || size[0] < 1 || size[1] < 1 || format_of(*matrix.type).weights > 1) continue;
    const TileScales blocks{&scales, static_cast<size_t>(size[0]), std::min<size_t>(size[1], columns)};
    std::vector<uint64_t> grid = matrix.shape;
    if (grid.size() < 2 || (grid.size() > 2 && grid[1] % blocks.tile_rows != 0)) continue;
    grid.back() = divide_up(columns, blocks.tile_columns);
    grid[grid.size() - 2] = divide_up(grid[grid.size() - 2], blocks.tile_rows);
    if (scales.shape == grid) return blocks;
  }
  const bool is_list = count == 1 || (count > 0 && (count == scales.shape.front() || scales.shape.back() == 1));
  if (is_list && (count == 1 || count == rows || count == matrix.shape.front()))
    return {&scales, rows / count, columns};
  fail("{}: tensor {} has the shape [{}], which cannot scale a matrix of [{}]. This quantization is not supported.",
       scales.file, scales.name, fmt::join(scales.shape, ", "), fmt::join(matrix.shape, ", "));
}

}  // namespace samovar
