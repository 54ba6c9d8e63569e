// Qwen3: a Llama whose query and key heads are normalized.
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
    x = x + gated_mlp(layer, rms_norm(layer, "ffn_norm", x), config.hidden_width, config.activation);
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

}  // namespace

Family qwen3_family() {
  return with_decoder_names({.architecture = "qwen3", .model_types = {"qwen3"}, .describe = describe_qwen3});
}

}  // namespace samovar
