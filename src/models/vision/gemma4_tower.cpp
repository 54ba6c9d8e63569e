// Gemma 4 sees a picture in its own shape, scaled to fill a budget of rows. Its tower has Gemma's layers, with 2-D RoPE
// and with tables for a patch's column and line. The unified model has no tower: large patches are only projected.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "models/vision/row_bounds.h"
#include "models/vision/vit.h"

namespace samovar {
namespace {

constexpr std::array<size_t, 5> kGemma4Budgets{70, 140, 280, 560, 1120};
constexpr size_t kUsualGemma4Budget = 280;

// The largest budget within the user's maximum. Without one, the model's own, or the smallest that meets the minimum.
size_t read_gemma4_budget(TowerBuilder& tower) {
  const size_t own = tower.settings().size("max_soft_tokens", kUsualGemma4Budget);
  tower.settings().mark_extension("max_soft_tokens", own == kUsualGemma4Budget);
  const std::string budgets =
      fmt::format("Gemma 4's budgets for a picture are {} tokens", fmt::join(kGemma4Budgets, ", "));
  if (std::ranges::count(kGemma4Budgets, own) == 0)
    tower.settings().refuse("max_soft_tokens", fmt::format("is {}, but {}", own, budgets));
  const size_t least = tower.limits().min_rows.value_or(0);
  const std::optional<size_t> most = tower.limits().max_rows;
  if (most && *most < kGemma4Budgets.front()) refuse_max_rows(*most, budgets);
  const auto* chosen = most ? std::ranges::upper_bound(kGemma4Budgets, *most) - 1
                            : std::ranges::lower_bound(kGemma4Budgets, std::max(own, least));
  if (chosen == kGemma4Budgets.end() || *chosen < least) refuse_min_rows(least, budgets);
  return *chosen;
}

struct Gemma4Input {
  PatchFormat format;
  size_t unit;  // the side of the square of pixels that becomes one row
  size_t budget;
  Weight positions;  // [column or line][position][width]

  PictureSize size_for(PictureSize original) const {
    const double factor =
        std::sqrt(static_cast<double>(budget * unit * unit) / static_cast<double>(original.width * original.height));
    const auto units_of = [&](size_t side) {
      return static_cast<size_t>(factor * static_cast<double>(side) / static_cast<double>(unit));
    };
    const size_t columns = std::clamp<size_t>(units_of(original.width), 1, budget);
    const size_t lines = std::clamp<size_t>(units_of(original.height), 1, budget);
    if (std::max(columns, lines) * unit / format.side > positions.rows / 2) {
      fail("The picture of {} x {} pixels is too long and narrow for this model. Crop it.", original.width,
           original.height);
    }
    return {columns * unit, lines * unit};
  }

  RowGrid patches_of(const Picture& picture) const {
    RowGrid patches = format.resize_and_cut(picture, size_for(picture.size));
    const std::vector<float> by_column = read_table_rows(positions, 0, patches.columns);
    const std::vector<float> by_line = read_table_rows(positions, positions.rows / 2, patches.lines);
    for (size_t patch = 0; patch < patches.count(); ++patch) {
      format.add_position(patches, patch, by_column, patch % patches.columns);
      format.add_position(patches, patch, by_line, patch / patches.columns);
    }
    return patches;
  }
};

// All but the plans and the merging. A folder of the unified model stores the position table as [position][2][width].
VisionModel describe_gemma4_input(TowerBuilder& tower, const PatchFormat& format, size_t merge_side, bool is_unified) {
  // The converter writes this for llama.cpp, though the model has no fixed size.
  tower.settings().derive_size("image_size", tower.settings().size("image_size", 224));
  const size_t width = tower.width();
  const size_t length =
      std::max<size_t>(element_count(tower.model().shape_of(tower.top(), "v.position_embd")) / (2 * width), 1);
  const Gemma4Input input{format, format.side * merge_side, read_gemma4_budget(tower),
                          tower.position_table({2, length, width}, is_unified ? Reordering{2, length} : Reordering{})};
  VisionModel vision{.placeholder = "<|image|>",
                     .marker = "<|image|>",
                     .max_patches = input.budget * merge_side * merge_side,
                     .max_tile_rows = input.budget};
  vision.layout_of = [=](PictureSize original) {
    const PictureSize size = input.size_for(original);
    return PictureLayout{{{"<|image>", size.width / input.unit * (size.height / input.unit)}, {"<image|>"}}};
  };
  vision.tiles_of = [=](const Picture& picture) {
    std::vector<RowGrid> tiles;
    tiles.push_back(input.patches_of(picture));
    return tiles;
  };
  return vision;
}

float gemma4_tower_epsilon(ModelBuilder& model) {
  return static_cast<float>(model.settings().positive("attention.layer_norm_epsilon"));
}

void project_for_gemma4(TowerBuilder& tower, Value x) {
  const Value normed = rms_norm_without_gain(x, x.width, gemma4_tower_epsilon(tower.model()));
  linear(tower.top(), "mm.input_projection", normed, {tower.text_width()});
}

// Holds `x` within the bounds NAME.SIDE_min and NAME.SIDE_max, if the checkpoint has them.
Value clip(TowerBuilder& tower, Scope layer, std::string_view name, std::string_view side, Value x) {
  const auto bound = [&](std::string_view end, float none) {
    const std::vector<float> stored = tower.model().constants(layer, name, fmt::format("{}_{}", side, end), 1);
    if (stored.empty()) return none;
    tower.add_to_view({.name = fmt::format("v.blk.{}.{}.{}_{}", layer.layer.value(), name, side, end),
                       .shape = {1},
                       .computed = stored});
    return stored.front();
  };
  const ops::Clamp bounds{bound("min", -INFINITY), bound("max", INFINITY)};
  if (bounds.min == -INFINITY && bounds.max == INFINITY) return x;
  if (bounds.min <= bounds.max) return tower.ops().clamp(x, bounds);
  fail("The {} of {} in layer {} of the vision tower is bounded by {} and {}. The model is damaged.", side, name,
       layer.layer.value(), bounds.min, bounds.max);
}

Value clipped_linear(TowerBuilder& tower, Scope layer, std::string_view name, Value x, const RowSlice& rows) {
  return clip(tower, layer, name, "output", linear(layer, name, clip(tower, layer, name, "input", x), rows));
}

// The model rotates each half of a head by itself, by the column and by the line. Exchanging the two inner quarters of
// the queries' and keys' dimensions makes that one rotation of the whole head.
Value gemma4_tower_attention(TowerBuilder& tower, Scope layer, Value x, const Heads& heads, RopeId rope) {
  const float epsilon = gemma4_tower_epsilon(layer.model);
  const Reordering quarters{2, 2, heads.size / 4};
  const auto rotated = [&](const std::string& name, size_t count) {
    const Value y = clipped_linear(tower, layer, name, x, {.count = count * heads.size, .stored_order = quarters});
    const WeightId gain = layer.model.vector(layer, name + "_norm", "weight", {heads.size}, {}, quarters);
    return tower.ops().rope(tower.ops().norm(y, {ops::Norm::Kind::rms, heads.size, epsilon, gain}), {rope, heads.size});
  };
  const Value queries = rotated("attn_q", heads.count);
  const Value keys = rotated("attn_k", heads.kv_count);
  const Value values = clipped_linear(tower, layer, "attn_v", x, {heads.kv_count * heads.size});
  const Value attended = attend_to_patches(queries, keys, rms_norm_without_gain(values, heads.size, epsilon), heads, 1);
  return clipped_linear(tower, layer, "attn_out", attended, {x.width});
}

Value gemma4_tower_mlp(TowerBuilder& tower, Scope layer, Value x, Activation activation) {
  const RowSlice inner{tower.settings().size("feed_forward_length")};
  const Value gate = clipped_linear(tower, layer, "ffn_gate", x, inner);
  const Value up = clipped_linear(tower, layer, "ffn_up", x, inner);
  return clipped_linear(tower, layer, "ffn_down", tower.ops().gate(gate, activation, up), {x.width});
}

// The mean of each square of patches, times the root of the width. The large models then standardise each column.
std::function<RowGrid(const RowGrid&)> gemma4_pooling(TowerBuilder& tower, size_t side) {
  const size_t width = tower.width();
  std::vector<Weight> bias_and_scale;
  if (tower.model().has(tower.top(), "v.std_bias", "")) {
    for (const char* name : {"v.std_bias", "v.std_scale"}) {
      bias_and_scale.push_back(tower.model().flat_matrix(name, "", 1, width));
      tower.add_to_view({.name = name, .shape = {width}, .parts = {bias_and_scale.back()}});
    }
  }
  return [=](const RowGrid& patches) {
    const bool standardises = !bias_and_scale.empty();
    const std::vector<float> bias = standardises ? read_table_rows(bias_and_scale[0], 0, 1) : std::vector(width, 0.0F);
    const std::vector<float> scale = standardises ? read_table_rows(bias_and_scale[1], 0, 1) : std::vector(width, 1.0F);
    const float root = std::sqrt(static_cast<float>(width));
    RowGrid rows = merge_patches(patches, side, Merging::mean);
    for (size_t i = 0; i < rows.values.size(); ++i)
      rows.values[i] = (rows.values[i] * root - bias[i % width]) * scale[i % width];
    return rows;
  };
}

VisionModel describe_gemma4_tower(TowerBuilder& tower) {
  const size_t width = tower.width();
  const size_t merge_side = tower.merge_side("projector.scale_factor", 3);
  PatchFormat format = tower.patch_format(ResizeFilter::bicubic, width);
  for (auto& colour : format.levels) {
    for (float& level : colour) level = 2 * level - 1;
  }
  VisionModel vision = describe_gemma4_input(tower, format, merge_side, false);

  const Heads heads = read_tower_heads(tower);
  RopeTable table = read_axial_rope(tower, heads, 100);
  std::ranges::reverse(table.axes);  // the column comes first
  const RopeId rope = tower.ops().add(table);
  const Activation activation = tower.activation(Activation::gelu_tanh);
  Value x = tower.embed_patches(tower.ops().read_media(0, format.pixel_width()), {width, 3, format.side, format.side},
                                {3, format.side * format.side});
  x = x + tower.ops().read_media(format.pixel_width(), width);
  for (const Scope layer : tower.model().layers()) {
    const auto norm = [&](std::string_view name, Value y) {
      return rms_norm(layer, name, y, {}, gemma4_tower_epsilon(layer.model));
    };
    x = x + norm("attn_post_norm", gemma4_tower_attention(tower, layer, norm("ln1", x), heads, rope));
    x = x + norm("ffn_post_norm", gemma4_tower_mlp(tower, layer, norm("ln2", x), activation));
  }
  vision.tower = tower.take_plan();

  vision.merge = gemma4_pooling(tower, merge_side);
  project_for_gemma4(tower, tower.ops().read_media(0, width));
  vision.projector = tower.take_plan();
  return vision;
}

VisionModel describe_gemma4_unified(TowerBuilder& tower) {
  for (const char* key : {"block_count", "feed_forward_length", "attention.head_count"}) {
    if (tower.settings().count(key) != 0) tower.settings().refuse(key, "must be 0 in a model without a tower");
    tower.settings().derive_size(key, 0);
  }
  const size_t width = tower.width();
  PatchFormat format = tower.patch_format(ResizeFilter::bicubic, width);
  format.side *= tower.merge_side("projector.scale_factor", 3);
  VisionModel vision = describe_gemma4_input(tower, format, 1, true);

  constexpr float kEpsilon = 1e-5F;
  const size_t pixels = format.pixel_width();
  const Reordering by_pixel{3, format.side * format.side};
  const auto of_first_norm = [&](std::string_view suffix) {
    return tower.model().vector(tower.top(), "v.patch_norm.1", suffix, {pixels}, by_pixel);
  };
  const ops::Norm first_norm{ops::Norm::Kind::layer, pixels, kEpsilon, of_first_norm("weight"), of_first_norm("bias")};
  Value x =
      tower.embed_patches(tower.ops().norm(tower.ops().read_media(0, pixels), first_norm), {width, pixels}, by_pixel);
  x = layer_norm(tower.top(), "v.patch_norm.2", x, kEpsilon);
  x = x + tower.ops().read_media(pixels, width);
  project_for_gemma4(tower, layer_norm(tower.top(), "v.patch_norm.3", x, kEpsilon));
  vision.tower = tower.take_plan();
  return vision;
}

Family with_gemma4_tower_aliases(Family names) {
  names.settings.insert(names.settings.end(), {{"attention.layer_norm_epsilon", "vision_config.rms_norm_eps"},
                                               {"projector.scale_factor", "vision_config.pooling_kernel_size"},
                                               {"max_soft_tokens", "image_processor.max_soft_tokens"}});
  names.tensors.push_back({"mm.input_projection", "model.embed_vision.embedding_projection"});
  return with_tower_aliases(std::move(names));
}

}  // namespace

TowerFamily gemma4_tower() {
  Family names{.model_types = {"gemma4"},
               .defaults = R"({"image_processor": {"do_normalize": false},
                   "vision_config": {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16,
                       "num_attention_heads": 12, "num_key_value_heads": 12, "head_dim": 64, "patch_size": 16,
                       "rms_norm_eps": 1e-6}})",
               .settings = {{"activation", "vision_config.hidden_activation"},
                            {"attention.head_count_kv", "vision_config.num_key_value_heads"},
                            {"attention.key_length", "vision_config.head_dim"}},
               .tower_modules = {"vision_tower", "embed_vision"}};
  add_module_aliases(names, "model.vision_tower",
                     {{"v.patch_embd", "patch_embedder.input_proj"},
                      {"v.position_embd", "patch_embedder.position_embedding_table"},
                      {"v.std_bias", "std_bias"},
                      {"v.std_scale", "std_scale"}});
  constexpr std::string_view kLayer = "model.vision_tower.encoder.layers.#";
  add_module_aliases(names, kLayer,
                     {{"blk.#.ln1", "input_layernorm"},
                      {"blk.#.attn_q_norm", "self_attn.q_norm"},
                      {"blk.#.attn_k_norm", "self_attn.k_norm"},
                      {"blk.#.attn_post_norm", "post_attention_layernorm"},
                      {"blk.#.ln2", "pre_feedforward_layernorm"},
                      {"blk.#.ffn_post_norm", "post_feedforward_layernorm"}});
  // A clipped linear holds the bounds itself, and the matrix in a module of its own.
  for (const std::string inner : {".linear", ""}) {
    add_module_aliases(names, kLayer,
                       {{"blk.#.attn_q", "self_attn.q_proj" + inner},
                        {"blk.#.attn_k", "self_attn.k_proj" + inner},
                        {"blk.#.attn_v", "self_attn.v_proj" + inner},
                        {"blk.#.attn_out", "self_attn.o_proj" + inner},
                        {"blk.#.ffn_gate", "mlp.gate_proj" + inner},
                        {"blk.#.ffn_up", "mlp.up_proj" + inner},
                        {"blk.#.ffn_down", "mlp.down_proj" + inner}});
  }
  return {"gemma4v", {"gemma4"}, describe_gemma4_tower, with_gemma4_tower_aliases(std::move(names))};
}

TowerFamily gemma4_unified_tower() {
  Family names{.model_types = {"gemma4_unified"},
               .defaults = R"({"image_processor": {"do_normalize": false},
                   "vision_config": {"mm_embed_dim": 3840, "patch_size": 16, "rms_norm_eps": 1e-6}})",
               .settings = {{"embedding_length", "vision_config.mm_embed_dim"}},
               .tensors = {{"mm.input_projection", "model.embed_vision.multimodal_embedder.embedding_projection"}},
               .tower_modules = {"vision_embedder", "embed_vision"}};
  for (const char* module : {"model.vision_embedder", "model.embed_vision"}) {
    add_module_aliases(names, module,
                       {{"v.patch_norm.1", "patch_ln1"},
                        {"v.patch_embd", "patch_dense"},
                        {"v.patch_norm.2", "patch_ln2"},
                        {"v.position_embd", "pos_embedding"},
                        {"v.patch_norm.3", "pos_norm"}});
  }
  return {"gemma4uv", {"gemma4"}, describe_gemma4_unified, with_gemma4_tower_aliases(std::move(names))};
}

}  // namespace samovar
