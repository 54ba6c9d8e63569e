// Mistral 3: the Pixtral tower, with Llama's layers and 2-D RoPE, sees the picture at its own resolution up to a
// longest side. A matrix merges the patches, and an MLP follows. A token ends each line of rows.
#include <algorithm>
#include <cmath>

#include "models/families.h"
#include "models/vision/row_bounds.h"
#include "models/vision/vit.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {
namespace {

constexpr std::string_view kLineBreakToken = "[IMG_BREAK]";

struct PixtralSizes {
  size_t longest_side;
  RowBounds bounds;

  PictureSize size_for(PictureSize original) const {
    const double excess =
        static_cast<double>(std::max(original.width, original.height)) / static_cast<double>(longest_side);
    const auto fitted = [&](size_t side) {
      const auto shrunk = static_cast<size_t>(static_cast<double>(side) / std::max(excess, 1.0));
      return round_up(std::max<size_t>(shrunk, 1), bounds.unit);
    };
    return bounds.fit(original, {fitted(original.width), fitted(original.height)});
  }
};

PixtralSizes read_pixtral_sizes(TowerBuilder& tower, size_t unit) {
  const size_t trained_side = tower.picture_side("image_size");
  const size_t longest_side = tower.picture_side("preproc_image_size", trained_side);
  tower.settings().mark_extension("preproc_image_size", longest_side == trained_side);
  const size_t padded = round_up(longest_side, unit);
  return {longest_side, RowBounds{unit, 1, padded * padded}.within(tower.limits())};
}

// The line and the column take turns among the frequencies of a 1-D table.
RopeId pixtral_rope(TowerBuilder& tower, const Heads& heads) {
  constexpr double kUsualBase = 10000;
  RopeTable table = read_axial_rope(tower, heads, kUsualBase);
  const double step =
      std::pow(tower.settings().positive("rope.freq_base", kUsualBase), -2 / static_cast<double>(heads.size));
  for (size_t pair = heads.size / 4; pair < heads.size / 2; ++pair) table.frequencies[pair] *= step;
  return tower.ops().add(table);
}

// llama.cpp puts the line breaks among the rows, so an mmproj file repeats that token's embedding.
void copy_line_break_embedding(TowerBuilder& tower) {
  tower.model().constants(tower.top(), "v.token_embd.img_break", "", tower.text_width());  // marks it as known
  if (!tower.is_converting()) return;
  const Plan text = describe_model(tower.text_model(), {.ignores_unknown = true});
  const std::vector<TokenId> tokens =
      Tokenizer::load(tower.text_model()).encode(kLineBreakToken, {.add_special = false});
  if (tokens.size() != 1 || index_of(tokens[0]) >= text.vocabulary_size())
    fail("The tokenizer of {} lacks the token {}. The model is damaged.", tower.text_model().path().string(),
         kLineBreakToken);
  const Weight& table = text[std::get<ops::Embed>(text.ops.front().kind).table];
  tower.add_to_view(
      {.name = "v.token_embd.img_break", .shape = {table.columns}, .parts = {table.some_rows(index_of(tokens[0]), 1)}});
}

VisionModel describe_pixtral(TowerBuilder& tower) {
  constexpr float kEpsilon = 1e-5F;
  tower.settings().derive("attention.layer_norm_epsilon", double{kEpsilon});
  tower.require("vision_feature_layer", int64_t{-1});
  tower.require("projector_hidden_act", std::string("gelu"));
  const size_t width = tower.width();
  const size_t merge_side = tower.merge_side("spatial_merge_size");
  const PatchFormat format = tower.patch_format(ResizeFilter::bicubic, 0);
  const PixtralSizes sizes = read_pixtral_sizes(tower, format.side * merge_side);
  const Heads heads = read_tower_heads(tower);
  const RopeId rope = pixtral_rope(tower, heads);
  const Activation activation = tower.activation(Activation::gelu);

  Value x = tower.embed_patches(tower.ops().read_media(0, format.pixel_width()), {width, 3, format.side, format.side});
  x = rms_norm(tower.top(), "v.pre_ln", x, {}, kEpsilon);
  for (const Scope layer : tower.model().layers()) {
    x = x + vit_attention(layer, rms_norm(layer, "ln1", x, {}, kEpsilon), heads, rope);
    x = x + gated_mlp(layer, rms_norm(layer, "ln2", x, {}, kEpsilon), activation);
  }
  const double text_epsilon = tower.text_settings().positive("attention.layer_norm_rms_epsilon", 1e-6);
  rms_norm(tower.top(), "mm.input_norm", x, {}, static_cast<float>(text_epsilon));
  VisionModel vision{.placeholder = "[IMG]",
                     .marker = "[IMG]",
                     .tower = tower.take_plan(),
                     .max_patches = sizes.bounds.max_rows() * merge_side * merge_side,
                     .max_tile_rows = sizes.bounds.max_rows()};

  x = linear(tower.top(), "mm.patch_merger", tower.ops().read_media(0, width * merge_side * merge_side), {width});
  x = tower.ops().linear(
      x, {tower.model().projection(tower.top(), "mm.1", width, {tower.text_width()}), Activation::gelu});
  linear(tower.top(), "mm.2", x, {tower.text_width()});
  vision.projector = tower.take_plan();
  copy_line_break_embedding(tower);

  vision.layout_of = [=](PictureSize original) {
    const PictureSize size = sizes.size_for(original);
    PictureLayout layout;
    layout.pieces.assign(size.height / sizes.bounds.unit,
                         {std::string(kLineBreakToken), size.width / sizes.bounds.unit});
    layout.pieces.front().text.clear();
    layout.pieces.push_back({"[IMG_END]"});
    return layout;
  };
  vision.tiles_of = [=](const Picture& picture) {
    std::vector<RowGrid> tiles;
    tiles.push_back(format.resize_and_cut(picture, sizes.size_for(picture.size)));
    return tiles;
  };
  vision.merge = [=](const RowGrid& patches) { return merge_patches(patches, merge_side, Merging::interleaved); };
  return vision;
}

}  // namespace

TowerFamily pixtral_tower() {
  Family names{
      .model_types = {"mistral3"},
      .defaults = R"({"spatial_merge_size": 2, "image_processor": {"image_mean": [0.48145466, 0.4578275, 0.40821073],
                       "image_std": [0.26862954, 0.26130258, 0.27577711]},
                   "vision_config": {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24,
                       "num_attention_heads": 16, "image_size": 1024, "patch_size": 16}})",
      .settings = {{"spatial_merge_size", "spatial_merge_size"},
                   {"preproc_image_size", "image_processor.size.longest_edge"}},
      .gguf_interleaves_rope_rows = true,
      .tower_modules = {"vision_tower", "multi_modal_projector"}};
  add_module_aliases(names, "model.vision_tower",
                     {{"v.patch_embd", "patch_conv"},
                      {"v.pre_ln", "ln_pre"},
                      {"blk.#.ln1", "transformer.layers.#.attention_norm"},
                      {"blk.#.attn_q", "transformer.layers.#.attention.q_proj"},
                      {"blk.#.attn_k", "transformer.layers.#.attention.k_proj"},
                      {"blk.#.attn_v", "transformer.layers.#.attention.v_proj"},
                      {"blk.#.attn_out", "transformer.layers.#.attention.o_proj"},
                      {"blk.#.ln2", "transformer.layers.#.ffn_norm"},
                      {"blk.#.ffn_gate", "transformer.layers.#.feed_forward.gate_proj"},
                      {"blk.#.ffn_up", "transformer.layers.#.feed_forward.up_proj"},
                      {"blk.#.ffn_down", "transformer.layers.#.feed_forward.down_proj"}});
  add_module_aliases(names, "model.multi_modal_projector",
                     {{"mm.input_norm", "norm"},
                      {"mm.patch_merger", "patch_merger.merging_layer"},
                      {"mm.1", "linear_1"},
                      {"mm.2", "linear_2"}});
  return {"pixtral", {"llama", "mistral3"}, describe_pixtral, with_tower_aliases(std::move(names))};
}

}  // namespace samovar
