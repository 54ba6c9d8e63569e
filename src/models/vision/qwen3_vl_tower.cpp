// Qwen3-VL, and Qwen3.5 to 3.8: a ViT sees the picture at about its own resolution, with 2-D RoPE and a position table
// that is stretched to its shape. Patches are stacked, and go through an MLP: the merger. With deepstack, the outputs
// of some inner layers have mergers too, whose rows the decoder adds after its first layers.
#include <algorithm>
#include <cmath>

#include "models/vision/row_bounds.h"
#include "models/vision/vit.h"

namespace samovar {
namespace {

constexpr size_t kLongestQwenAspect = 200;

struct QwenInput {
  PatchFormat format;
  RowBounds bounds;
  size_t table_side;
  Weight positions;  // [line][column][width]

  PictureSize size_for(PictureSize original) const {
    const auto [shorter, longer] = std::minmax(original.width, original.height);
    if (longer > kLongestQwenAspect * shorter) {
      fail("The picture has {} x {} pixels, and this model takes none that is over {} times as long as wide. Crop it.",
           original.width, original.height, kLongestQwenAspect);
    }
    const auto nearest = [&](size_t side) {  // a half goes to the even number
      return static_cast<size_t>(std::nearbyint(static_cast<double>(side) / static_cast<double>(bounds.unit))) *
             bounds.unit;
    };
    return bounds.fit(original, {nearest(original.width), nearest(original.height)});
  }

  // The table's two lines or columns around the `index`th of `count` patches, each with its share. The first and last
  // patches lie on the table's edges.
  std::array<std::pair<size_t, float>, 2> neighbours(size_t index, size_t count) const {
    const float place =
        static_cast<float>(index * (table_side - 1)) / static_cast<float>(std::max<size_t>(count - 1, 1));
    const size_t before = std::min(static_cast<size_t>(place), table_side - 1);
    const float share = place - static_cast<float>(before);
    return {{{before, 1 - share}, {std::min(before + 1, table_side - 1), share}}};
  }

  RowGrid patches_of(const Picture& picture) const {
    RowGrid patches = format.resize_and_cut(picture, size_for(picture.size));
    const std::vector<float> table = read_table_rows(positions, 0, positions.rows);
    for (size_t patch = 0; patch < patches.count(); ++patch) {
      for (const auto& [line, line_share] : neighbours(patch / patches.columns, patches.lines)) {
        for (const auto& [column, column_share] : neighbours(patch % patches.columns, patches.columns))
          format.add_position(patches, patch, table, line * table_side + column, line_share * column_share);
      }
    }
    return patches;
  }
};

// An mmproj file seldom states the bounds, and then gets those of the published models.
QwenInput read_qwen_input(TowerBuilder& tower, size_t merge_side) {
  const PatchFormat format = tower.patch_format(ResizeFilter::bicubic, tower.width());
  const RowBounds bounds{format.side * merge_side, tower.settings().size("image_min_pixels", size_t{256} * 256),
                         tower.settings().size("image_max_pixels", size_t{4096} * 4096)};
  const size_t table_side = std::max<size_t>(tower.picture_side("image_size") / format.side, 1);
  return {format, bounds.within(tower.limits()), table_side,
          tower.position_table({table_side * table_side, tower.width()})};
}

// The kernel is for two frames of a video, and a picture is both. A folder has it as [width][colour][frame][pixel], and
// an mmproj file as a tensor for each frame.
Value embed_qwen_patches(TowerBuilder& tower, const PatchFormat& format) {
  const size_t width = tower.width();
  const Value pixels = tower.ops().read_media(0, format.pixel_width());
  const auto frame_kernel = [&](size_t frame, std::string_view suffix) {
    if (tower.settings().from_gguf()) return tower.model().flat_matrix("v.patch_embd", suffix, width, pixels.width);
    Weight both = tower.model().flat_matrix("v.patch_embd", "weight", width, 2 * pixels.width);
    both.column_order = {2, 3, format.side * format.side};
    const Weight kernel = both.some_columns(frame * pixels.width, pixels.width);
    tower.add_to_view({.name = fmt::format("v.patch_embd.{}", suffix),
                       .shape = {width, 3, format.side, format.side},
                       .parts = {kernel}});
    return kernel;
  };
  const Projection first{tower.ops().add(frame_kernel(0, "weight")),
                         tower.model().vector(tower.top(), "v.patch_embd", "bias", {width})};
  const Value x = tower.ops().linear(pixels, {first});
  return x + tower.ops().linear(pixels, {{tower.ops().add(frame_kernel(1, "weight.1"))}});
}

// The layers that have a merger of their own. A folder numbers these mergers in a list, and an mmproj file by layer.
std::vector<size_t> read_deepstack_layers(TowerBuilder& tower) {
  ModelSettings& settings = tower.settings();
  const size_t layer_count = settings.block_count();
  if (!settings.from_gguf()) {
    constexpr std::string_view kKey = "vision_config.deepstack_visual_indexes";
    Settings::Integers is_listed(layer_count);
    size_t merger = 0;
    const bool has_deepstack = settings.config().text("model_type").value_or("").starts_with("qwen3_vl");
    for (const int64_t layer : has_deepstack ? settings.config().one_or_more_integers(kKey) : Settings::Integers{}) {
      if (layer < 0 || layer >= std::ssize(is_listed)) settings.refuse(kKey, "lists a layer that the tower lacks");
      is_listed[static_cast<size_t>(layer)] = 1;
      const std::string name = fmt::format("v.deepstack.{}", layer);
      add_module_aliases(tower.names(), fmt::format("model.visual.deepstack_merger_list.{}", merger++),
                         {{name + ".norm", "norm"}, {name + ".fc1", "linear_fc1"}, {name + ".fc2", "linear_fc2"}});
    }
    settings.derive("is_deepstack_layers", is_listed);
  }
  const Settings::Reals is_listed = settings.numbers("is_deepstack_layers");
  std::vector<size_t> layers;
  for (size_t layer = 0; layer < std::min(layer_count, is_listed.size()); ++layer) {
    if (is_listed[layer] != 0) layers.push_back(layer);
  }
  return layers;
}

Value qwen_merger(TowerBuilder& tower, std::string_view up, std::string_view down, Value x) {
  x = tower.ops().linear(x, {tower.model().projection(tower.top(), up, x.width, {x.width}), Activation::gelu});
  return linear(tower.top(), down, x, {tower.text_width()});
}

// A patch's row is the tower's output, and then that of each deepstack layer. So is a row of the result.
void describe_qwen_mergers(TowerBuilder& tower, size_t merge_side, const std::vector<size_t>& deepstack_layers) {
  const size_t width = tower.width();
  const size_t period = width * (1 + deepstack_layers.size());
  const Value stacked = tower.ops().read_media(0, period * merge_side * merge_side);
  const Value last = deepstack_layers.empty() ? stacked : tower.ops().slice(stacked, {0, width, period});
  std::vector<Value> parts{qwen_merger(tower, "mm.0", "mm.2", last)};
  for (const size_t layer : deepstack_layers) {
    const std::string name = fmt::format("v.deepstack.{}", layer);
    const Value x = tower.ops().slice(stacked, {parts.size() * width, width, period});
    parts.push_back(qwen_merger(tower, name + ".fc1", name + ".fc2", layer_norm(tower.top(), name + ".norm", x)));
  }
  if (parts.size() > 1) tower.ops().join(parts);
}

VisionModel describe_qwen3_vl_tower(TowerBuilder& tower) {
  // llama.cpp's converter writes the text model's epsilon in place of the tower's.
  tower.settings().derive("attention.layer_norm_epsilon", 1e-6);
  const size_t merge_side = tower.merge_side("spatial_merge_size", 2);
  const QwenInput input = read_qwen_input(tower, merge_side);
  const Heads heads = read_tower_heads(tower);
  const RopeId rope = tower.ops().add(read_axial_rope(tower, heads, 10000));
  const Activation activation = tower.activation(Activation::gelu_tanh);
  const std::vector<size_t> deepstack_layers = read_deepstack_layers(tower);

  Value x = embed_qwen_patches(tower, input.format);
  x = x + tower.ops().read_media(input.format.pixel_width(), x.width);
  std::vector<Value> outputs;
  for (const Scope layer : tower.model().layers()) {
    x = x + vit_attention(layer, layer_norm(layer, "ln1", x), heads, rope);
    x = x + mlp(layer, layer_norm(layer, "ln2", x), activation);
    if (std::ranges::count(deepstack_layers, layer.layer.value()) > 0) outputs.push_back(x);
  }
  outputs.insert(outputs.begin(), layer_norm(tower.top(), "v.post_ln", x));
  if (outputs.size() > 1) tower.ops().join(outputs);

  VisionModel vision{.placeholder = "<|image_pad|>",
                     .marker = "<|vision_start|><|image_pad|><|vision_end|>",
                     .tower = tower.take_plan(),
                     .max_patches = input.bounds.max_rows() * merge_side * merge_side,
                     .max_tile_rows = input.bounds.max_rows()};
  describe_qwen_mergers(tower, merge_side, deepstack_layers);
  vision.projector = tower.take_plan();
  vision.layout_of = [=](PictureSize original) {
    const PictureSize size = input.size_for(original);
    const size_t columns = size.width / input.bounds.unit;
    return PictureLayout{{{"", size.height / input.bounds.unit * columns}}, columns};
  };
  vision.tiles_of = [=](const Picture& picture) {
    std::vector<RowGrid> tiles;
    tiles.push_back(input.patches_of(picture));
    return tiles;
  };
  vision.merge = [=](const RowGrid& patches) { return merge_patches(patches, merge_side, Merging::stacked); };
  return vision;
}

void translate_qwen3_vl_tower(ModelSettings& settings) {
  const auto table_side = static_cast<size_t>(std::sqrt(settings.config_size("vision_config.num_position_embeddings")));
  settings.derive_size("image_size", table_side * settings.size("patch_size"));
}

}  // namespace

TowerFamily qwen3_vl_tower() {
  Family names{.model_types = {"qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"},
               .translate = translate_qwen3_vl_tower,
               .defaults = R"({"image_processor": {"size": {"shortest_edge": 3136, "longest_edge": 1003520},
                       "image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]},
                   "vision_config": {"hidden_size": 1152, "intermediate_size": 4304, "depth": 27, "num_heads": 16,
                       "patch_size": 16, "num_position_embeddings": 2304, "deepstack_visual_indexes": [8, 16, 24]}})",
               .settings = {{"block_count", "vision_config.depth"},
                            {"attention.head_count", "vision_config.num_heads"},
                            {"spatial_merge_size", "vision_config.spatial_merge_size"},
                            {"image_min_pixels", "image_processor.min_pixels"},
                            {"image_min_pixels", "image_processor.size.shortest_edge"},
                            {"image_max_pixels", "image_processor.max_pixels"},
                            {"image_max_pixels", "image_processor.size.longest_edge"}},
               .tower_modules = {"visual"}};
  add_module_aliases(names, "model.visual",
                     {{"v.patch_embd", "patch_embed.proj"},
                      {"v.position_embd", "pos_embed"},
                      {"blk.#.ln1", "blocks.#.norm1"},
                      {"blk.#.attn_qkv", "blocks.#.attn.qkv"},
                      {"blk.#.attn_out", "blocks.#.attn.proj"},
                      {"blk.#.ln2", "blocks.#.norm2"},
                      {"blk.#.ffn_up", "blocks.#.mlp.linear_fc1"},
                      {"blk.#.ffn_down", "blocks.#.mlp.linear_fc2"},
                      {"v.post_ln", "merger.norm"},
                      {"mm.0", "merger.linear_fc1"},
                      {"mm.2", "merger.linear_fc2"}});
  return {"qwen3vl_merger",
          {"qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe"},
          describe_qwen3_vl_tower,
          with_tower_aliases(std::move(names))};
}

}  // namespace samovar
