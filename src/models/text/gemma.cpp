#include "models/text/gemma.h"

#include <cmath>

namespace samovar {

Value gemma_embedding(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  if (settings.real("attn_logit_softcapping").value_or(0) != 0)
    settings.refuse("attn_logit_softcapping", "is not supported");
  // With the value 'vision', only image tokens attend bidirectionally, so text is unaffected.
  const auto& config = settings.config().values();
  const auto bidirectional = config.find("use_bidirectional_attention");
  if (bidirectional != config.end() && bidirectional->second != Settings::Value(false) &&
      bidirectional->second != Settings::Value("vision")) {
    settings.refuse("use_bidirectional_attention", "is not supported");
  }
  const size_t width = settings.size("embedding_length");
  return with_media_rows(model, model.embed_tokens(width) * std::sqrt(width));
}

void gemma_lm_head(ModelBuilder& model, Value x) {
  const ModelSettings& settings = model.settings();
  const bool is_capped = settings.real("final_logit_softcapping").value_or(0) != 0;
  model.logits(rms_norm(model.top(), "output_norm", x),
               is_capped ? std::optional(settings.positive("final_logit_softcapping")) : std::nullopt);
}

Family with_gemma_aliases(Family family) {
  family.settings.insert(family.settings.end(), {{"activation", "hidden_activation"},
                                                 {"attn_logit_softcapping", "attn_logit_softcapping"},
                                                 {"final_logit_softcapping", "final_logit_softcapping"}});
  family.tensors.insert(family.tensors.end(), {{"blk.#.ffn_norm", "model.layers.#.pre_feedforward_layernorm"},
                                               {"blk.#.post_ffw_norm", "model.layers.#.post_feedforward_layernorm"}});
  return with_decoder_aliases(std::move(family));
}

}  // namespace samovar
