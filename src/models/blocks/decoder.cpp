#include "models/blocks/decoder.h"

#include <algorithm>

#include "models/blocks/rope.h"

namespace samovar {
namespace {

template <class Alias>
void add_missing_aliases(std::vector<Alias>& aliases, const std::vector<Alias>& defaults) {
  const auto own_count = std::ssize(aliases);
  for (const Alias& alias : defaults) {
    if (std::ranges::count(aliases.begin(), aliases.begin() + own_count, alias.gguf, &Alias::gguf) == 0)
      aliases.push_back(alias);
  }
}

}  // namespace

DecoderConfig DecoderConfig::read(ModelBuilder& model, Activation default_activation, size_t window_period) {
  const ModelSettings& settings = model.settings();
  if (!model.family().has_experts && settings.count("expert_count") > 0) {
    settings.refuse("expert_count", "makes this a mixture of experts, which is not supported in this family");
  }
  const Heads heads = Heads::read(model.layers().front());
  return {.width = settings.size("embedding_length"),
          .activation = read_activation(settings, default_activation),
          .heads = heads,
          .rope = model.ops().add(read_rope_table(model, heads.size)),
          .windows = read_sliding_windows(model, window_period)};
}

Value with_media_rows(ModelBuilder& model, Value embedded) {
  return model.with_media() ? model.ops().replace_with_media(embedded) : embedded;
}

Family with_decoder_aliases(Family family) {
  using Part = TensorLayout::Part;
  add_missing_aliases(family.settings, {
                                           {"block_count", "num_hidden_layers"},
                                           {"context_length", "max_position_embeddings"},
                                           {"embedding_length", "hidden_size"},
                                           {"feed_forward_length", "intermediate_size"},
                                           {"activation", "hidden_act"},
                                           {"expert_count", "num_experts"},
                                           {"expert_count", "num_local_experts"},
                                           {"expert_used_count", "num_experts_per_tok"},
                                           {"expert_feed_forward_length", "moe_intermediate_size"},
                                           {"expert_weights_norm", "norm_topk_prob"},
                                           {"attention.head_count", "num_attention_heads"},
                                           {"attention.head_count_kv", "num_key_value_heads"},
                                           {"attention.key_length", "head_dim"},
                                           {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
                                           {"attention.sliding_window", "sliding_window"},
                                       });
  add_missing_aliases(family.settings, rope_aliases());
  add_missing_aliases(family.tensors,
                      {
                          {"token_embd", "model.embed_tokens"},
                          {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
                          {"blk.#.attn", "model.layers.#.self_attn"},
                          {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
                          {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
                          {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
                          {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
                          {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
                          {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
                          {"blk.#.post_attention_norm", "model.layers.#.post_attention_layernorm"},
                          {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
                          {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
                          {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
                          {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
                          {"blk.#.ffn_gate_inp", "model.layers.#.mlp.gate"},
                          {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.@.gate_proj"},
                          {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.gate_up_proj", {Part::first_half}},
                          {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.@.up_proj"},
                          {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.gate_up_proj", {Part::second_half}},
                          {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.@.down_proj"},
                          {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.down_proj"},
                          {"output_norm", "model.norm"},
                          {"output", "lm_head"},
                          {"output", "language_model.lm_head"},
                      });
  family.base_model_prefix = "model.";
  return family;
}

Family with_zero_centered_norms(Family family) {
  for (TensorAlias& alias : family.tensors) {
    if (alias.gguf.ends_with("_norm") && !alias.gguf.ends_with("ssm_norm"))
      alias.layout.change = ValueTransform::plus_one;
  }
  return family;
}

}  // namespace samovar
