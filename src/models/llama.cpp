// Llama 2 and 3, Mistral and SmolLM2; and Qwen2, which differs only in having biases on its queries, keys and values.
#include "models/decoder.h"

namespace samovar {
namespace {

void describe_llama(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  Value x = model.embed_tokens(config.width);
  for (const Scope layer : model.layers()) {
    x = x + self_attention(layer, rms_norm(layer, "attn_norm", x),
                           {.heads = config.heads, .rope = config.rope, .window = config.window(layer)});
    x = x + gated_mlp(layer, rms_norm(layer, "ffn_norm", x), config.hidden_width, config.activation);
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

}  // namespace

Family llama_family() {
  return with_decoder_names({.architecture = "llama",
                             .model_types = {"llama", "mistral"},
                             .describe = describe_llama,
                             .gguf_interleaves_rotary_rows = true});
}

Family qwen2_family() {
  return with_decoder_names({.architecture = "qwen2", .model_types = {"qwen2"}, .describe = describe_llama});
}

}  // namespace samovar
