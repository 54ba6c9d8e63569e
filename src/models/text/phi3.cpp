// Phi-3 and Phi-4: Llama with a fused QKV matrix, and a fused matrix for the MLP's gate and up projections.
#include "models/blocks/decoder.h"

namespace samovar {
namespace {

void describe_phi3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  Value x = model.embed_tokens(config.width);
  for (const Scope layer : model.layers()) {
    x = x + self_attention(layer, rms_norm(layer, "attn_norm", x), config.attention(layer));
    x = x + gated_mlp(layer, rms_norm(layer, "ffn_norm", x), config.activation);
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

}  // namespace

Family phi3_family() {
  return with_decoder_aliases({.architecture = "phi3",
                               .model_types = {"phi3"},
                               .describe = describe_phi3,
                               .defaults = R"({"rms_norm_eps": 1e-5})",
                               .tensors = {{"blk.#.attn_qkv", "model.layers.#.self_attn.qkv_proj"},
                                           {"blk.#.ffn_up", "model.layers.#.mlp.gate_up_proj"}},
                               .allows_partial_rope = true});
}

}  // namespace samovar
