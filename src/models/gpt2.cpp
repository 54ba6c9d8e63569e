// GPT-2: learned positions, layer norms, and one matrix for queries, keys and values.
#include "models/blocks.h"

namespace samovar {
namespace {

void describe_gpt2(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  if (settings.flag("scale_attn_weights") == false) settings.refuse("scale_attn_weights", "must be true");
  if (settings.flag("scale_attn_by_inverse_layer_idx") == true) {
    settings.refuse("scale_attn_by_inverse_layer_idx", "is not supported");
  }
  const size_t width = settings.size("embedding_length");
  const size_t hidden_width = settings.size("feed_forward_length", 4 * width);
  const Activation activation = read_activation(settings, "activation_function", Activation::gelu_tanh);
  const Heads heads = Heads::read(settings);

  Value x = model.embed_tokens(width);
  x = x + model.embed_positions(width);
  for (const Scope layer : model.layers()) {
    x = x + fused_self_attention(layer, layer_norm(layer, "attn_norm", x), heads);
    x = x + mlp(layer, layer_norm(layer, "ffn_norm", x), hidden_width, activation);
  }
  model.logits(layer_norm(model.top(), "output_norm", x));
}

}  // namespace

Family gpt2_family() {
  return {.architecture = "gpt2",
          .model_types = {"gpt2"},
          .describe = describe_gpt2,
          .settings = {{"block_count", "n_layer"},
                       {"context_length", "n_positions"},
                       {"embedding_length", "n_embd"},
                       {"feed_forward_length", "n_inner"},
                       {"attention.head_count", "n_head"},
                       {"attention.layer_norm_epsilon", "layer_norm_epsilon"}},
          .tensors = {{"token_embd", "transformer.wte"},
                      {"position_embd", "transformer.wpe"},
                      {"blk.#.attn_norm", "transformer.h.#.ln_1"},
                      {"blk.#.attn_qkv", "transformer.h.#.attn.c_attn"},
                      {"blk.#.attn_output", "transformer.h.#.attn.c_proj"},
                      {"blk.#.ffn_norm", "transformer.h.#.ln_2"},
                      {"blk.#.ffn_up", "transformer.h.#.mlp.c_fc"},
                      {"blk.#.ffn_down", "transformer.h.#.mlp.c_proj"},
                      {"output_norm", "transformer.ln_f"},
                      {"output", "lm_head"}},
          .body = "transformer.",
          .hugging_face_transposes_layers = true};
}

}  // namespace samovar
