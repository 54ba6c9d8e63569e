// Qwen3: Llama with QK-norm. In Qwen3 MoE, a layer that has a router has experts in place of the dense MLP.
#include "models/blocks/decoder.h"
#include "models/blocks/moe.h"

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
  Value x = model.embed_tokens(config.width);
  for (const Scope layer : model.layers()) {
    x = x +
        self_attention(layer, rms_norm(layer, "attn_norm", x),
                       {.heads = config.heads, .rope = config.rope, .qk_norm = true, .window = config.window(layer)});
    const Value normed = rms_norm(layer, "ffn_norm", x);
    x = x + (model.has(layer, "ffn_gate_inp") ? qwen3_moe(layer, normed, config.activation)
                                              : gated_mlp(layer, normed, config.activation));
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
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

}  // namespace samovar
