// GPT-2: learned position embeddings, LayerNorm, and a fused QKV matrix.
#include "models/blocks/attention.h"

namespace samovar {
namespace {

void describe_gpt2(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  const size_t width = settings.size("embedding_length");
  const Activation activation = read_activation(settings, Activation::gelu_tanh);

  Value x = model.embed_tokens(width);
  x = x + model.embed("position_embd", ops::Embed::By::position, width, settings.size("context_length"));
  for (const Scope layer : model.layers()) {
    x = x + self_attention(layer, layer_norm(layer, "attn_norm", x), {Heads::read(layer)});
    x = x + mlp(layer, layer_norm(layer, "ffn_norm", x), activation);
  }
  model.logits(layer_norm(model.top(), "output_norm", x));
}

void translate_gpt2(ModelSettings& settings) {
  if (settings.config().flag("scale_attn_weights") == false) settings.refuse("scale_attn_weights", "must be true");
  if (settings.config().flag("scale_attn_by_inverse_layer_idx") == true) {
    settings.refuse("scale_attn_by_inverse_layer_idx", "is not supported");
  }
  settings.derive_size("feed_forward_length",
                       settings.size("feed_forward_length", 4 * settings.size("embedding_length")));
}

}  // namespace

Family gpt2_family() {
  constexpr TensorLayout kTransposed{.is_transposed = true};
  return {.architecture = "gpt2",
          .model_types = {"gpt2"},
          .describe = describe_gpt2,
          .translate = translate_gpt2,
          .defaults = R"({"layer_norm_epsilon": 1e-5})",
          .settings = {{"block_count", "n_layer"},
                       {"context_length", "n_positions"},
                       {"embedding_length", "n_embd"},
                       {"feed_forward_length", "n_inner"},
                       {"activation", "activation_function"},
                       {"attention.head_count", "n_head"},
                       {"attention.layer_norm_epsilon", "layer_norm_epsilon"}},
          .tensors = {{"token_embd", "transformer.wte"},
                      {"position_embd", "transformer.wpe"},
                      {"blk.#.attn_norm", "transformer.h.#.ln_1"},
                      {"blk.#.attn_qkv", "transformer.h.#.attn.c_attn", kTransposed},
                      {"blk.#.attn_output", "transformer.h.#.attn.c_proj", kTransposed},
                      {"blk.#.ffn_norm", "transformer.h.#.ln_2"},
                      {"blk.#.ffn_up", "transformer.h.#.mlp.c_fc", kTransposed},
                      {"blk.#.ffn_down", "transformer.h.#.mlp.c_proj", kTransposed},
                      {"output_norm", "transformer.ln_f"},
                      {"output", "lm_head"}},
          .base_model_prefix = "transformer."};
}

}  // namespace samovar
