#include "models/vision/siglip.h"

#include "models/vision/vit.h"

namespace samovar {
namespace {

// Older mmproj files have the names of the two matrices swapped.
Value siglip_mlp(Scope layer, Value x, Activation activation) {
  ModelBuilder& model = layer.model;
  const size_t inner = model.settings().size("feed_forward_length");
  const bool is_swapped = model.settings().from_gguf() && inner != x.width &&
                          model.shape_of(layer, "ffn_down") == std::vector<uint64_t>{inner, x.width};
  if (!is_swapped) return mlp(layer, x, activation);
  const Value raised = model.ops().linear(x, {model.projection(layer, "ffn_down", x.width, {inner}), activation});
  return block_output(layer, "ffn_up", raised, {x.width});
}

}  // namespace

std::vector<RowGrid> SiglipInput::tiles_of(const std::vector<const Picture*>& pictures) const {
  const std::vector<float> table = read_table_rows(positions, 0, positions.rows);
  std::vector<RowGrid> tiles;
  for (const Picture* picture : pictures) {
    for (size_t top = 0; top < picture->size.height; top += tile_side) {
      for (size_t left = 0; left < picture->size.width; left += tile_side) {
        RowGrid& tile = tiles.emplace_back(format.cut(*picture, {tile_side, tile_side}, left, top));
        for (size_t patch = 0; patch < tile.count(); ++patch) format.add_position(tile, patch, table, patch);
      }
    }
  }
  return tiles;
}

SiglipInput describe_siglip(TowerBuilder& tower, ResizeFilter usual_filter, size_t merge_side, Merging merging,
                            VisionModel& vision) {
  const size_t width = tower.width();
  const PatchFormat format = tower.patch_format(usual_filter, width);
  const size_t tile_side = tower.picture_side("image_size");
  const size_t grid_side = tile_side / format.side;
  if (grid_side == 0 || grid_side % merge_side != 0)
    tower.settings().refuse("image_size", fmt::format("is no whole number of squares of {} patches", merge_side));
  vision.max_patches = grid_side * grid_side;
  vision.max_tile_rows = vision.max_patches / (merge_side * merge_side);
  vision.merge = [=](const RowGrid& patches) { return merge_patches(patches, merge_side, merging); };
  const SiglipInput input{format, tile_side, tower.position_table({vision.max_patches, width})};

  const Heads heads = read_tower_heads(tower);
  const Activation activation = tower.activation(Activation::gelu_tanh);
  Value x = tower.embed_patches(tower.ops().read_media(0, format.pixel_width()), {width, 3, format.side, format.side});
  x = x + tower.ops().read_media(format.pixel_width(), width);
  for (const Scope layer : tower.model().layers()) {
    x = x + vit_attention(layer, layer_norm(layer, "ln1", x), heads);
    x = x + siglip_mlp(layer, layer_norm(layer, "ln2", x), activation);
  }
  layer_norm(tower.top(), "v.post_ln", x);
  vision.tower = tower.take_plan();
  return input;
}

void add_siglip_aliases(Family& names, std::string_view module) {
  add_module_aliases(names, module,
                     {{"v.patch_embd", "embeddings.patch_embedding"},
                      {"v.position_embd", "embeddings.position_embedding"},
                      {"blk.#.ln1", "encoder.layers.#.layer_norm1"},
                      {"blk.#.attn_q", "encoder.layers.#.self_attn.q_proj"},
                      {"blk.#.attn_k", "encoder.layers.#.self_attn.k_proj"},
                      {"blk.#.attn_v", "encoder.layers.#.self_attn.v_proj"},
                      {"blk.#.attn_out", "encoder.layers.#.self_attn.out_proj"},
                      {"blk.#.ln2", "encoder.layers.#.layer_norm2"},
                      {"blk.#.ffn_up", "encoder.layers.#.mlp.fc1"},
                      {"blk.#.ffn_down", "encoder.layers.#.mlp.fc2"},
                      {"v.post_ln", "post_layernorm"}});
}

}  // namespace samovar
