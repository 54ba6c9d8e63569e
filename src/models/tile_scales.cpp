#include "models/tile_scales.h"

#include <fmt/format.h>

#include <numeric>

namespace samovar {
namespace {

uint64_t count_of(std::span<const uint64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies());
}

bool holds_scales(const Tensor& scales) {
  if (scales.type) return format_of(*scales.type).weights == 1;
  return (scales.type_name == "U8" || scales.type_name == "F8_E8M0") && scales.size == count_of(scales.shape);
}

// Each tool that quantizes has its own key, and some have one for each group of layers. Older ones write a text.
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
  const uint64_t rows = count_of(matrix.shape) / columns;
  const uint64_t count = count_of(scales.shape);
  for (const Settings::Integers& size : block_sizes(settings)) {
    if (size.size() != 2 || size[0] < 1 || size[1] < 1 || format_of(*matrix.type).weights > 1) continue;
    const TileScales blocks{&scales, static_cast<size_t>(size[0]), std::min<size_t>(size[1], columns)};
    if (scales.shape ==
        std::vector<uint64_t>{divide_up(rows, blocks.tile_rows), divide_up(columns, blocks.tile_columns)})
      return blocks;
  }
  const bool is_list = count == 1 || (count > 0 && count == scales.shape.front());
  if (is_list && (count == 1 || count == rows || count == matrix.shape.front()))
    return {&scales, rows / count, columns};
  fail("{}: tensor {} has the shape [{}], which cannot scale a matrix of [{}]. This quantization is not supported.",
       scales.file, scales.name, fmt::join(scales.shape, ", "), fmt::join(matrix.shape, ", "));
}

}  // namespace samovar
