// Llama 2 and 3, Mistral and SmolLM2: RMSNorm, grouped-query attention (GQA) with RoPE, and a SwiGLU MLP.
#include "models/text/llama.h"

namespace samovar {

void describe_llama_layers(ModelBuilder& model, const DecoderConfig& config,
                           const std::function<AttentionOptions(Scope)>& attention_of) {
  Value x = with_media_rows(model, model.embed_tokens(config.width));
  for (const Scope layer : model.layers()) {
    x = x + self_attention(layer, rms_norm(layer, "attn_norm", x), attention_of(layer));
    x = x + gated_mlp(layer, rms_norm(layer, "ffn_norm", x), config.activation);
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

void describe_llama(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  describe_llama_layers(model, config, [&](Scope layer) { return config.attention(layer); });
}

Family llama_family() {
  return with_decoder_aliases({.architecture = "llama",
                               .model_types = {"llama", "mistral"},
                               .describe = describe_llama,
                               .defaults = R"({"rms_norm_eps": 1e-6})",
                               .gguf_interleaves_rope_rows = true});
}

}  // namespace samovar
