// Gemma 3: a window in most layers, with a RoPE table of its own, and a norm after each block too.
#include <cmath>

#include "models/blocks/rope.h"
#include "models/text/gemma.h"

namespace samovar {
namespace {

// GGUF files do not state it, and the 27B model is known by its layers.
double usual_score_scale(const DecoderConfig& config) {
  constexpr size_t kLayersOf27B = 62;
  const size_t size = config.windows.size() == kLayersOf27B ? config.width / config.heads.count : config.heads.size;
  return 1 / std::sqrt(size);
}

void describe_gemma3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model, Activation::gelu_tanh, kGemmaWindowPeriod);
  const RopeId window_rope = model.ops().add(read_window_rope_table(model, config.heads.size));
  const double scale = model.settings().own("attention.scale", usual_score_scale(config));
  Value x = begin_gemma(model);
  for (const Scope layer : model.layers()) {
    const Value attended = self_attention(layer, rms_norm(layer, "attn_norm", x),
                                          {.heads = config.heads,
                                           .rope = config.window(layer) ? window_rope : config.rope,
                                           .qk_norm = true,
                                           .window = config.window(layer),
                                           .scale = scale});
    x = x + rms_norm(layer, "post_attention_norm", attended);
    x = x + rms_norm(layer, "post_ffw_norm", gated_mlp(layer, rms_norm(layer, "ffn_norm", x), config.activation));
  }
  end_gemma(model, x);
}

void translate_gemma3(ModelSettings& settings) {
  settings.derive("attention.scale", 1 / std::sqrt(settings.config().real("query_pre_attn_scalar").value()));
}

}  // namespace

Family gemma3_family() {
  return with_gains_from_zero(with_gemma_names(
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
