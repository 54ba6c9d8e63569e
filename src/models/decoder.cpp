#include "models/decoder.h"

#include "models/rope.h"

namespace samovar {
namespace {

// Mistral's window covers all layers. Qwen's has a switch, and starts at a layer or is listed for each.
std::vector<std::optional<size_t>> read_windows(const ModelSettings& settings, size_t layer_count) {
  std::vector<std::optional<size_t>> windows(layer_count);
  const bool qwen = settings.text("model_type").value_or("").starts_with("qwen");
  const bool wanted = settings.flag("use_sliding_window").value_or(!qwen && settings.text("model_type") != "llama");
  if (!wanted || settings.real("attention.sliding_window").value_or(0) == 0) return windows;

  const Settings::Texts* kinds = settings.texts("layer_types");
  if (kinds != nullptr && kinds->size() != layer_count) settings.refuse("layer_types", "does not list every layer");
  const double first = settings.real("max_window_layers").value_or(0);
  for (size_t layer = 0; layer < layer_count; ++layer) {
    const bool sliding =
        kinds != nullptr ? (*kinds)[layer] == "sliding_attention" : static_cast<double>(layer) >= first;
    if (sliding) windows[layer] = settings.size("attention.sliding_window");
  }
  return windows;
}

}  // namespace

DecoderConfig DecoderConfig::read(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  if (!model.family().has_experts && settings.real("expert_count").value_or(0) > 0) {
    settings.refuse("expert_count", "makes this a mixture of experts, which is not supported in this family");
  }
  const Heads heads = Heads::read(settings);
  return {.width = settings.size("embedding_length"),
          .hidden_width = settings.size("feed_forward_length"),
          .activation = read_activation(settings, "hidden_act", Activation::silu),
          .heads = heads,
          .rope = model.ops().add(read_rope_table(model, heads.size)),
          .windows = read_windows(settings, model.layers().size())};
}

Family with_decoder_names(Family family) {
  family.settings = {
      {"block_count", "num_hidden_layers"},
      {"context_length", "max_position_embeddings"},
      {"embedding_length", "hidden_size"},
      {"feed_forward_length", "intermediate_size"},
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
  };
  for (const Alias& alias : rope_aliases()) family.settings.push_back(alias);
  family.tensors = {
      {"token_embd", "model.embed_tokens"},
      {"blk.#.attn_norm", "model.layers.#.input_layernorm"},
      {"blk.#.attn", "model.layers.#.self_attn"},
      {"blk.#.attn_q", "model.layers.#.self_attn.q_proj"},
      {"blk.#.attn_k", "model.layers.#.self_attn.k_proj"},
      {"blk.#.attn_v", "model.layers.#.self_attn.v_proj"},
      {"blk.#.attn_q_norm", "model.layers.#.self_attn.q_norm"},
      {"blk.#.attn_k_norm", "model.layers.#.self_attn.k_norm"},
      {"blk.#.attn_output", "model.layers.#.self_attn.o_proj"},
      {"blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"},
      {"blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"},
      {"blk.#.ffn_up", "model.layers.#.mlp.up_proj"},
      {"blk.#.ffn_down", "model.layers.#.mlp.down_proj"},
      {"blk.#.ffn_gate_inp", "model.layers.#.mlp.gate"},
      {"blk.#.ffn_gate_exps", "model.layers.#.mlp.experts.@.gate_proj"},
      {"blk.#.ffn_up_exps", "model.layers.#.mlp.experts.@.up_proj"},
      {"blk.#.ffn_down_exps", "model.layers.#.mlp.experts.@.down_proj"},
      {"output_norm", "model.norm"},
      {"output", "lm_head"},
  };
  family.body = "model.";
  return family;
}

}  // namespace samovar
