// Qwen3: Llama with QK-norm. In Qwen3 MoE, a layer that has a router has experts in place of the dense MLP.
// Qwen3-VL adds M-RoPE and deepstack: a picture has more rows, which are added after each of the first layers.
#include "models/blocks/decoder.h"
#include "models/blocks/moe.h"
#include "models/blocks/rope.h"

namespace samovar {
namespace {

Value qwen3_moe(Scope layer, Value x, Activation activation) {
  const bool renormalizes = layer.model.settings().flag("expert_weights_norm").value_or(true);
  layer.model.settings().mark_extension("expert_weights_norm", renormalizes);
  return mixture_of_experts(layer, x, router_logits(layer, x),
                            {.activation = activation, .router = {.renormalizes = renormalizes}});
}

void describe_qwen3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  const size_t deepstack_layers = model.with_media() ? model.settings().count("n_deepstack_layers") : 0;
  Value x = with_media_rows(model, model.embed_tokens(config.width));
  for (const Scope layer : model.layers()) {
    x = x +
        self_attention(layer, rms_norm(layer, "attn_norm", x),
                       {.heads = config.heads, .rope = config.rope, .qk_norm = true, .window = config.window(layer)});
    const Value normed = rms_norm(layer, "ffn_norm", x);
    x = x + (model.has(layer, "ffn_gate_inp") ? qwen3_moe(layer, normed, config.activation)
                                              : gated_mlp(layer, normed, config.activation));
    const size_t depth = layer.layer.value() + 1;
    if (depth <= deepstack_layers) x = x + model.ops().read_media(depth * x.width, x.width);
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

void translate_qwen3_vl(ModelSettings& settings) {
  translate_mrope_sections(settings);
  const Settings& config = settings.config();
  const bool is_listed = config.has("vision_config.deepstack_visual_indexes");
  settings.derive_size("n_deepstack_layers",
                       is_listed ? config.one_or_more_integers("vision_config.deepstack_visual_indexes").size() : 3);
}

}  // namespace

Family qwen3_family() {
  return with_decoder_aliases({.architecture = "qwen3",
                               .model_types = {"qwen3"},
                               .describe = describe_qwen3,
                               .defaults = R"({"rms_norm_eps": 1e-6, "use_sliding_window": false, "head_dim": 128})"});
}

Family qwen3_moe_family() {
  return with_decoder_aliases(
      {.architecture = "qwen3moe",
       .model_types = {"qwen3_moe"},
       .describe = describe_qwen3,
       .defaults = R"({"rms_norm_eps": 1e-6, "use_sliding_window": false, "norm_topk_prob": false})",
       .has_experts = true});
}

Family qwen3_vl_family() {
  return with_decoder_aliases({.architecture = "qwen3vl",
                               .model_types = {"qwen3_vl_text"},
                               .describe = describe_qwen3,
                               .translate = translate_qwen3_vl,
                               .defaults = R"({"rms_norm_eps": 1e-6, "head_dim": 128, "rope_theta": 5e5,
                                               "rope_parameters": {"mrope_section": [24, 20, 20]}})",
                               .has_mrope = true});
}

// Published checkpoints store the experts transposed.
Family qwen3_vl_moe_family() {
  using Part = TensorLayout::Part;
  const auto experts = [](const char* gguf, const std::string& name, Part part) {
    return TensorAlias{gguf, "model.layers.#.mlp.experts." + name, {.part = part, .may_be_transposed = true}};
  };
  return with_decoder_aliases(
      {.architecture = "qwen3vlmoe",
       .model_types = {"qwen3_vl_moe_text"},
       .describe = describe_qwen3,
       .translate = translate_qwen3_vl,
       .defaults = R"({"rms_norm_eps": 1e-6, "rope_theta": 5e5, "rope_parameters": {"mrope_section": [24, 20, 20]}})",
       .tensors = {experts("blk.#.ffn_gate_exps", "gate_up_proj", Part::first_half),
                   experts("blk.#.ffn_up_exps", "gate_up_proj", Part::second_half),
                   experts("blk.#.ffn_down_exps", "down_proj", Part::whole)},
       .has_experts = true,
       .has_mrope = true});
}

}  // namespace samovar
