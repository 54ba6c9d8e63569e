// Gemma 3: most layers have sliding-window attention, with a RoPE table of their own. It has QK-norm, a GeGLU MLP, and
// an RMSNorm both before and after each block.
#include <cmath>

#include "models/blocks/rope.h"
#include "models/text/gemma.h"

namespace samovar {
namespace {

// GGUF files do not state the attention scale. It is 1 / sqrt(head size), except in the 27B model, which is recognized
// by its layer count.
double default_attention_scale(const DecoderConfig& config) {
  constexpr size_t kLayersOf27B = 62;
  const size_t size = config.windows.size() == kLayersOf27B ? config.width / config.heads.count : config.heads.size;
  return 1 / std::sqrt(size);
}

void describe_gemma3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model, Activation::gelu_tanh, kGemmaWindowPeriod);
  const RopeId sliding_rope = model.ops().add(read_sliding_window_rope_table(model, config.heads.size));
  const double scale = model.settings().read_extension("attention.scale", default_attention_scale(config));
  Value x = gemma_embedding(model);
  for (const Scope layer : model.layers()) {
    const Value attended = self_attention(layer, rms_norm(layer, "attn_norm", x),
                                          {.heads = config.heads,
                                           .rope = config.window(layer) ? sliding_rope : config.rope,
                                           .qk_norm = true,
                                           .window = config.window(layer),
                                           .scale = scale,
                                           .sees_whole_span = model.with_media()});
    x = x + rms_norm(layer, "post_attention_norm", attended);
    x = x + rms_norm(layer, "post_ffw_norm", gated_mlp(layer, rms_norm(layer, "ffn_norm", x), config.activation));
  }
  gemma_lm_head(model, x);
}

void translate_gemma3(ModelSettings& settings) {
  settings.derive("attention.scale", 1 / std::sqrt(settings.config().real("query_pre_attn_scalar").value()));
}

}  // namespace

Family gemma3_family() {
  return with_zero_centered_norms(with_gemma_aliases(
      {.architecture = "gemma3",
       .model_types = {"gemma3_text"},
       .describe = describe_gemma3,
       .translate = translate_gemma3,
       .defaults =
           R"({"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
                       "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
                       "query_pre_attn_scalar": 256, "sliding_window": 4096, "rope_theta": 1e6})"}));
}

}  // namespace samovar
