// Qwen3: a Llama whose query and key heads are normalized. In Qwen3 MoE, a layer with a router has experts.
#include "models/decoder.h"

namespace samovar {
namespace {

void describe_qwen3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  Value x = model.embed_tokens(config.width);
  for (const Scope layer : model.layers()) {
    x = x +
        self_attention(layer, rms_norm(layer, "attn_norm", x),
                       {.heads = config.heads, .rope = config.rope, .qk_norm = true, .window = config.window(layer)});
    const Value normed = rms_norm(layer, "ffn_norm", x);
    x = x + (model.has(layer, "ffn_gate_inp") ? mixture_of_experts(layer, normed, config.activation)
                                              : gated_mlp(layer, normed, config.hidden_width, config.activation));
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

}  // namespace

Family qwen3_family() {
  return with_decoder_names({.architecture = "qwen3", .model_types = {"qwen3"}, .describe = describe_qwen3});
}

Family qwen3_moe_family() {
  return with_decoder_names(
      {.architecture = "qwen3moe", .model_types = {"qwen3_moe"}, .describe = describe_qwen3, .has_experts = true});
}

}  // namespace samovar
