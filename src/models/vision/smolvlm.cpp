// SmolVLM (Idefics3): SigLIP sees the picture in tiles, and once more as a whole. Patches are stacked, and go through
// one matrix.
#include <algorithm>

#include "models/blocks/basic.h"
#include "models/vision/row_bounds.h"
#include "models/vision/siglip.h"

namespace samovar {
namespace {

constexpr size_t kLongestSmolVlmEdge = 4096;

// The size with this longer side and the same shape. The shorter side is rounded down, and may be 0.
PictureSize with_longer_side(PictureSize size, size_t side) {
  const double aspect = static_cast<double>(size.width) / static_cast<double>(size.height);
  if (size.width >= size.height) return {side, static_cast<size_t>(static_cast<double>(side) / aspect)};
  return {static_cast<size_t>(static_cast<double>(side) * aspect), side};
}

// The sizes that a picture goes through, before it is shrunk to one tile for the view of the whole.
struct SmolVlmSizes {
  PictureSize scaled;
  PictureSize tiled;  // whole tiles; just one if the picture is not split
};

struct SmolVlmTiling {
  size_t tile_side;
  size_t longest_edge;
  size_t max_tiles;  // the view of the whole included

  static PictureSize scaled(PictureSize original, size_t edge) {
    PictureSize size = with_longer_side(original, edge);
    size_t& shorter = original.width >= original.height ? size.height : size.width;
    shorter = std::max<size_t>(round_up(shorter, 2), 1);
    return size;
  }

  // Takes the longest edge at which the picture has few enough tiles.
  SmolVlmSizes sizes_of(PictureSize original) const {
    for (size_t edge = longest_edge; edge > tile_side; edge = round_up(edge, tile_side) - tile_side) {
      const PictureSize size = scaled(original, edge);
      const PictureSize grown = with_longer_side(size, round_up(std::max(size.width, size.height), tile_side));
      const size_t columns = std::max<size_t>(divide_up(grown.width, tile_side), 1);
      const size_t lines = std::max<size_t>(divide_up(grown.height, tile_side), 1);
      if (columns * lines < max_tiles) return {size, {columns * tile_side, lines * tile_side}};
    }
    return {scaled(original, longest_edge), {tile_side, tile_side}};
  }
};

SmolVlmTiling read_smolvlm_tiling(TowerBuilder& tower, size_t tile_side, size_t tile_rows) {
  const ModelSettings& settings = tower.settings();
  tower.require("image_processor.max_image_size.longest_edge", static_cast<int64_t>(tile_side));
  const size_t longest_edge = settings.size("preproc_image_size", std::min(4 * tile_side, kLongestSmolVlmEdge));
  if (longest_edge > kLongestSmolVlmEdge)
    settings.refuse("preproc_image_size",
                    fmt::format("is {}, over the limit of {}", longest_edge, kLongestSmolVlmEdge));
  tower.settings().derive_size("preproc_image_size", longest_edge);
  const bool splits = settings.flag("image_splitting").value_or(true);
  settings.mark_extension("image_splitting", splits);

  const size_t min_rows = tower.limits().min_rows.value_or(0);
  const size_t max_rows = tower.limits().max_rows.value_or(SIZE_MAX);
  if (min_rows > tile_rows)
    refuse_min_rows(min_rows, fmt::format("SmolVLM can promise only one tile's {} tokens", tile_rows));
  if (max_rows < tile_rows) refuse_max_rows(max_rows, fmt::format("SmolVLM needs {} tokens for one tile", tile_rows));
  return {tile_side, longest_edge, splits ? max_rows / tile_rows : 1};
}

PictureLayout smolvlm_layout(size_t lines, size_t columns, size_t tile_rows) {
  constexpr std::string_view kFence = "<fake_token_around_image>";
  PictureLayout layout;
  const bool is_split = lines * columns > 1;
  for (size_t tile = 0; is_split && tile < lines * columns; ++tile) {
    const char* line_break = tile > 0 && tile % columns == 0 ? "\n" : "";
    layout.pieces.push_back(
        {fmt::format("{}{}<row_{}_col_{}>", line_break, kFence, tile / columns + 1, tile % columns + 1), tile_rows});
  }
  layout.pieces.push_back({fmt::format("{}{}<global-img>", is_split ? "\n\n" : "", kFence), tile_rows});
  layout.pieces.push_back({std::string(kFence)});
  return layout;
}

VisionModel describe_smolvlm(TowerBuilder& tower) {
  VisionModel vision{.placeholder = "<image>", .marker = "<image>"};
  const size_t merge_side = tower.merge_side("projector.scale_factor");
  const SiglipInput input = describe_siglip(tower, ResizeFilter::lanczos, merge_side, Merging::stacked, vision);
  const Value merged = tower.ops().read_media(0, tower.width() * merge_side * merge_side);
  linear(tower.top(), "mm.model.fc", merged, {tower.text_width()});
  vision.projector = tower.take_plan();

  const size_t tile_rows = vision.max_tile_rows;
  const SmolVlmTiling tiling = read_smolvlm_tiling(tower, input.tile_side, tile_rows);
  vision.layout_of = [=](PictureSize original) {
    const PictureSize tiled = tiling.sizes_of(original).tiled;
    return smolvlm_layout(tiled.height / tiling.tile_side, tiled.width / tiling.tile_side, tile_rows);
  };
  vision.tiles_of = [=](const Picture& picture) {
    const SmolVlmSizes sizes = tiling.sizes_of(picture.size);
    const ResizeFilter filter = input.format.filter;
    const Picture tiled = resize(resize(picture, sizes.scaled, filter), sizes.tiled, filter);
    const PictureSize one_tile{tiling.tile_side, tiling.tile_side};
    if (tiled.size == one_tile) return input.tiles_of({&tiled});
    const Picture whole = resize(tiled, one_tile, filter);
    return input.tiles_of({&tiled, &whole});
  };
  return vision;
}

}  // namespace

TowerFamily smolvlm_tower() {
  Family names{.model_types = {"idefics3", "smolvlm"},
               .defaults = R"({"scale_factor": 2, "image_processor": {"image_mean": 0.5, "image_std": 0.5},
                   "vision_config": {"hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12,
                       "num_attention_heads": 16, "image_size": 224, "patch_size": 32, "layer_norm_eps": 1e-6}})",
               .settings = {{"projector.scale_factor", "scale_factor"},
                            {"preproc_image_size", "image_processor.size.longest_edge"},
                            {"image_splitting", "image_processor.do_image_splitting"}},
               .tensors = {{"mm.model.fc", "model.connector.modality_projection.proj"}},
               .tower_modules = {"vision_model", "connector"}};
  add_siglip_aliases(names, "model.vision_model");
  return {"idefics3", {"llama"}, describe_smolvlm, with_tower_aliases(std::move(names))};
}

}  // namespace samovar
