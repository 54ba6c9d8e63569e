// Gemma 3: SigLIP sees the picture squeezed into one square. Patches are averaged, normed, and go through one matrix.
#include <algorithm>
#include <cmath>

#include "models/blocks/basic.h"
#include "models/vision/row_bounds.h"
#include "models/vision/siglip.h"

namespace samovar {
namespace {

VisionModel describe_gemma3_tower(TowerBuilder& tower) {
  VisionModel vision{.placeholder = "<start_of_image>", .marker = "<start_of_image>"};
  const size_t merge_side = tower.merge_side("projector.scale_factor", 4);
  const SiglipInput input = describe_siglip(tower, ResizeFilter::bilinear, merge_side, Merging::mean, vision);
  const auto epsilon = static_cast<float>(tower.settings().positive("attention.layer_norm_epsilon"));
  const Value x = rms_norm(tower.top(), "mm.soft_emb_norm", tower.ops().read_media(0, tower.width()), {}, epsilon);
  tower.ops().linear(
      x, {tower.model().transposed_projection(tower.top(), "mm.input_projection", tower.text_width(), {x.width})});
  vision.projector = tower.take_plan();

  const size_t rows = vision.max_tile_rows;
  tower.require("mm_tokens_per_image", static_cast<int64_t>(rows));
  tower.require("image_processor.do_pan_and_scan", false);
  tower.require("image_processor.size.height", static_cast<int64_t>(input.tile_side));
  tower.require("image_processor.size.width", static_cast<int64_t>(input.tile_side));
  const std::string fixed = fmt::format("Gemma 3 gives every picture {} tokens", rows);
  if (const size_t least = tower.limits().min_rows.value_or(0); least > rows) refuse_min_rows(least, fixed);
  if (const size_t most = tower.limits().max_rows.value_or(rows); most < rows) refuse_max_rows(most, fixed);

  vision.layout_of = [=](PictureSize) {
    return PictureLayout{{{"\n\n<start_of_image>", rows}, {"<end_of_image>\n\n"}}};
  };
  vision.tiles_of = [=](const Picture& picture) {
    const Picture square = resize(picture, {input.tile_side, input.tile_side}, input.format.filter);
    return input.tiles_of({&square});
  };
  return vision;
}

void translate_gemma3_tower(ModelSettings& settings) {
  const auto rows_in_line = static_cast<size_t>(std::sqrt(settings.config_size("mm_tokens_per_image")));
  const size_t patches_in_line = settings.size("image_size") / settings.size("patch_size");
  settings.derive_size("projector.scale_factor", std::max<size_t>(patches_in_line / rows_in_line, 1));
}

}  // namespace

TowerFamily gemma3_tower() {
  Family names{.model_types = {"gemma3"},
               .translate = translate_gemma3_tower,
               .defaults = R"({"mm_tokens_per_image": 256, "image_processor": {"image_mean": 0.5, "image_std": 0.5},
                   "vision_config": {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
                       "num_attention_heads": 12, "image_size": 224, "patch_size": 16, "layer_norm_eps": 1e-6}})",
               .tower_modules = {"vision_tower", "multi_modal_projector"}};
  add_siglip_aliases(names, "model.vision_tower.vision_model");
  add_siglip_aliases(names, "model.vision_tower");  // as transformers 5 saves it
  add_module_aliases(names, "model.multi_modal_projector",
                     {{"mm.soft_emb_norm", "mm_soft_emb_norm", {.change = ValueTransform::plus_one}},
                      {"mm.input_projection", "mm_input_projection_weight"}});
  return {"gemma3", {"gemma3"}, describe_gemma3_tower, with_tower_aliases(std::move(names))};
}

}  // namespace samovar
