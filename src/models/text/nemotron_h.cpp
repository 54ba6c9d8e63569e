// Nemotron-H: a hybrid in which each layer is a single block: Mamba-2, attention without positional encoding, an MLP,
// or an MoE.
#include <limits>

#include "models/blocks/decoder.h"
#include "models/blocks/moe.h"
#include "models/blocks/recurrent.h"

namespace samovar {
namespace {

// An MoE with a sigmoid router and a shared expert. With moe_latent_size, the routed experts work in a narrower space
// than the model's hidden size.
Value nemotron_moe(Scope layer, Value x, Activation activation) {
  ModelBuilder& model = layer.model;
  const ModelSettings& settings = model.settings();
  if (settings.count("expert_group_count") > 1)
    settings.refuse("expert_group_count", "is over 1, which is not supported");
  const Value logits = router_logits(layer, x);
  const ExpertOptions options{.activation = activation,
                              .is_gated = false,
                              .router = {.renormalizes = settings.flag("expert_weights_norm").value_or(false),
                                         .by_sigmoid = true,
                                         .bias = model.vector(layer, "exp_probs_b", "bias", {logits.width}),
                                         .factor = static_cast<float>(settings.positive("expert_weights_scale", 1))}};
  const size_t latent_width = settings.count("moe_latent_size");
  Value routed = latent_width > 0 ? linear(layer, "ffn_latent_down", x, {latent_width}) : x;
  routed = mixture_of_experts(layer, routed, logits, options);
  if (latent_width > 0) routed = linear(layer, "ffn_latent_up", routed, {x.width});
  return routed + shared_expert(layer, x, options);
}

// GGUF gives a layer's kind by two lists: the MLP's width and the KV head count. Both are 0 for Mamba-2.
Value nemotron_block(Scope layer, Value x, Activation activation) {
  const ModelSettings& settings = layer.model.settings();
  if (settings.count_at("feed_forward_length", *layer.layer) > 0) {
    return layer.model.has(layer, "ffn_gate_inp") ? nemotron_moe(layer, x, activation) : mlp(layer, x, activation);
  }
  constexpr std::string_view kKvHeads = "attention.head_count_kv";
  if (settings.count_at(kKvHeads, *layer.layer) > 0) return self_attention(layer, x, {Heads::read(layer)});
  if (layer.model.has(layer, "attn_q")) settings.refuse(kKvHeads, "is 0 for a layer that has attention");
  return mamba2(layer, x);
}

void describe_nemotron_h(ModelBuilder& model) {
  const Activation activation = read_activation(model.settings(), Activation::relu_squared);
  Value x = model.embed_tokens(model.settings().size("embedding_length"));
  for (const Scope layer : model.layers()) x = x + nemotron_block(layer, rms_norm(layer, "attn_norm", x), activation);
  model.logits(rms_norm(model.top(), "output_norm", x));
}

char layer_letter(std::string_view kind) {
  if (kind == "mamba" || kind == "linear_attention") return 'M';
  if (kind == "attention" || kind == "full_attention") return '*';
  if (kind == "mlp") return '-';
  if (kind == "moe") return 'E';
  return '?';
}

// A letter for each layer, as in hybrid_override_pattern: M for Mamba-2, * for attention, - for an MLP and E for MoE.
std::string layer_pattern(const ModelSettings& settings) {
  const Settings::Texts* kinds = settings.config().texts("layers_block_type");
  if (kinds == nullptr) return settings.config().text("hybrid_override_pattern").value_or("");
  std::string pattern;
  for (const std::string& kind : *kinds) pattern += layer_letter(kind);
  return pattern;
}

void check_mamba_settings(const ModelSettings& settings) {
  const Settings& config = settings.config();
  if (config.text("mamba_hidden_act") != "silu") settings.refuse("mamba_hidden_act", "must be silu");
  if (config.has("sliding_window")) settings.refuse("sliding_window", "is not supported in this family");
  // Only the limit [0, infinity] is supported. Newer files write the infinity as a JSON object, and the list then
  // appears as separate keys, KEY.0 and so on.
  for (const std::string key : {"time_step_limit", "mamba_dt_limit"}) {
    const Settings::Reals* limits = config.reals(key);
    const bool is_unlimited = limits != nullptr ? *limits == Settings::Reals{0, std::numeric_limits<double>::max()}
                                                : config.real(key + ".0").value_or(0) == 0;
    if (!is_unlimited) settings.refuse(key, "is not supported");
  }
}

void translate_nemotron_h(ModelSettings& settings) {
  check_mamba_settings(settings);
  const std::string pattern = layer_pattern(settings);
  if (pattern.empty() || pattern.find_first_not_of("M*-E") != std::string::npos) {
    settings.refuse("layers_block_type", "should give each layer as Mamba, attention, an MLP or experts");
  }
  Settings::Integers kv_counts;
  Settings::Integers widths;
  for (const char letter : pattern) {
    const auto size_for = [&](char kind, const char* key) { return letter == kind ? settings.config_size(key) : 0; };
    kv_counts.push_back(static_cast<int64_t>(size_for('*', "num_key_value_heads")));
    widths.push_back(static_cast<int64_t>(size_for('-', "intermediate_size") + size_for('E', "moe_intermediate_size")));
  }
  settings.derive_size("block_count", pattern.size());
  settings.derive("attention.head_count_kv", kv_counts);
  settings.derive("feed_forward_length", widths);
  settings.derive_size("ssm.inner_size", settings.size("ssm.time_step_rank") * settings.config_size("mamba_head_dim"));
  settings.derive("attention.layer_norm_epsilon", settings.positive("attention.layer_norm_rms_epsilon"));
}

Family complete_nemotron_h_family(Family family) {
  family.model_types = {"nemotron_h"};
  family.describe = describe_nemotron_h;
  family.translate = translate_nemotron_h;
  family.defaults =
      R"({"layer_norm_epsilon": 1e-5, "head_dim": 128, "mamba_hidden_act": "silu", "norm_topk_prob": true})";
  family.settings = {{"activation", "mlp_hidden_act"},
                     {"attention.key_length", "attention_head_dim"},
                     {"attention.key_length", "head_dim"},
                     {"attention.layer_norm_rms_epsilon", "layer_norm_epsilon"},
                     {"ssm.conv_kernel", "mamba_d_conv"},
                     {"ssm.conv_kernel", "conv_kernel"},
                     {"ssm.state_size", "ssm_state_size"},
                     {"ssm.group_count", "mamba_n_groups"},
                     {"ssm.group_count", "n_groups"},
                     {"ssm.time_step_rank", "mamba_num_heads"},
                     {"expert_count", "n_routed_experts"},
                     {"expert_group_count", "n_group"},
                     {"expert_weights_scale", "routed_scaling_factor"},
                     {"expert_shared_feed_forward_length", "moe_shared_expert_intermediate_size"},
                     {"moe_latent_size", "moe_latent_size"}};
  family.tensors = {{"token_embd", "model.embeddings"},
                    {"token_embd", "model.embedding"},
                    {"blk.#.attn_norm", "model.layers.#.norm"},
                    {"blk.#.attn", "model.layers.#.mixer"},
                    {"blk.#.attn_q", "model.layers.#.mixer.q_proj"},
                    {"blk.#.attn_k", "model.layers.#.mixer.k_proj"},
                    {"blk.#.attn_v", "model.layers.#.mixer.v_proj"},
                    {"blk.#.attn_output", "model.layers.#.mixer.o_proj"},
                    {"blk.#.ssm_in", "model.layers.#.mixer.in_proj"},
                    {"blk.#.ssm_conv1d", "model.layers.#.mixer.conv1d"},
                    {"blk.#.ssm_dt", "model.layers.#.mixer.dt"},
                    {"blk.#.ssm_a", "model.layers.#.mixer.A_log", {.change = ValueTransform::negated_exponential}},
                    {"blk.#.ssm_d", "model.layers.#.mixer.D"},
                    {"blk.#.ssm_norm", "model.layers.#.mixer.norm"},
                    {"blk.#.ssm_out", "model.layers.#.mixer.out_proj"},
                    {"blk.#.ffn_up", "model.layers.#.mixer.up_proj"},
                    {"blk.#.ffn_down", "model.layers.#.mixer.down_proj"},
                    {"blk.#.ffn_gate_inp", "model.layers.#.mixer.gate"},
                    {"blk.#.exp_probs_b", "model.layers.#.mixer.gate.e_score_correction"},
                    {"blk.#.ffn_latent_down", "model.layers.#.mixer.fc1_latent_proj"},
                    {"blk.#.ffn_latent_up", "model.layers.#.mixer.fc2_latent_proj"},
                    {"blk.#.ffn_up_exps", "model.layers.#.mixer.experts.@.up_proj"},
                    {"blk.#.ffn_up_exps", "model.layers.#.mixer.experts.up_proj"},
                    {"blk.#.ffn_down_exps", "model.layers.#.mixer.experts.@.down_proj"},
                    {"blk.#.ffn_down_exps", "model.layers.#.mixer.experts.down_proj"},
                    {"blk.#.ffn_up_shexp", "model.layers.#.mixer.shared_experts.up_proj"},
                    {"blk.#.ffn_down_shexp", "model.layers.#.mixer.shared_experts.down_proj"},
                    {"output_norm", "model.norm_f"}};
  return with_decoder_aliases(std::move(family));
}

}  // namespace

Family nemotron_h_family() { return complete_nemotron_h_family({.architecture = "nemotron_h"}); }
Family nemotron_h_moe_family() {
  return complete_nemotron_h_family({.architecture = "nemotron_h_moe", .has_experts = true});
}

}  // namespace samovar
