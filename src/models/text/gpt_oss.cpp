// gpt-oss: sliding-window attention in every other layer, attention sinks, and an MoE with a clamped SwiGLU.
#include "models/blocks/decoder.h"
#include "models/blocks/moe.h"

namespace samovar {
namespace {

void describe_gpt_oss(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model, Activation::silu, 2);
  const auto limit = static_cast<float>(model.settings().read_extension("swiglu_limit", 7));
  if (model.settings().read_extension("swiglu_slope", kSwigluSlope) != kSwigluSlope) {
    model.settings().refuse("swiglu_slope", fmt::format("must be {}", kSwigluSlope));
  }
  model.settings().accept("rope.freq_base_swa", model.settings().positive("rope.freq_base", 10000));
  model.settings().accept("swiglu_clamp_exp", limit);
  Value x = model.embed_tokens(config.width);
  for (const Scope layer : model.layers()) {
    x = x +
        self_attention(layer, rms_norm(layer, "attn_norm", x),
                       {.heads = config.heads, .rope = config.rope, .window = config.window(layer), .has_sinks = true});
    const Value normed = rms_norm(layer, "post_attention_norm", x);
    x = x + mixture_of_experts(layer, normed, router_logits(layer, normed), {Activation::clamped_swiglu, limit});
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

void translate_gpt_oss(ModelSettings& settings) {
  settings.derive("rope.scaling.truncate", settings.flag("rope.scaling.truncate").value_or(true));
}

}  // namespace

Family gpt_oss_family() {
  using Part = TensorLayout::Part;
  return with_decoder_aliases(
      {.architecture = "gpt-oss",
       .model_types = {"gpt_oss"},
       .describe = describe_gpt_oss,
       .translate = translate_gpt_oss,
       .defaults = R"({"rms_norm_eps": 1e-5, "head_dim": 64, "rope_theta": 150000})",
       .settings = {{"expert_feed_forward_length", "intermediate_size"},
                    {"swiglu_limit", "swiglu_limit"},
                    {"swiglu_slope", "swiglu_alpha"}},
       .tensors = {{"blk.#.attn_sinks", "model.layers.#.self_attn.sinks"},
                   {"blk.#.ffn_gate_inp", "model.layers.#.mlp.router"},
                   {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_up_proj", {Part::even, true}},
                   {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.gate_up_proj", {Part::odd, true}},
                   {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj", {Part::whole, true}}},
       .has_experts = true,
       .yarn_skips_truncation = true});
}

}  // namespace samovar
