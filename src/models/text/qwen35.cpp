// Qwen3.5 to 3.8: a hybrid with Gated DeltaNet in most layers, and gated attention in the rest. The MoE variant also
// has a shared expert, which a sigmoid gate of its own scales. Most checkpoints have a multi-token prediction block.
#include <algorithm>

#include "models/blocks/decoder.h"
#include "models/blocks/moe.h"
#include "models/blocks/prediction.h"
#include "models/blocks/recurrent.h"
#include "models/blocks/rope.h"

namespace samovar {
namespace {

constexpr std::string_view kRecurrentLayers = "attention.recurrent_layers";

bool has_delta_net(Scope layer) {
  const ModelSettings& settings = layer.model.settings();
  if (settings.has(kRecurrentLayers)) return settings.count_at(kRecurrentLayers, *layer.layer) != 0;
  return (*layer.layer + 1) % settings.size("full_attention_interval", 4) != 0;
}

Value qwen35_moe(Scope layer, Value x, Activation activation) {
  PlanBuilder& ops = layer.model.ops();
  const Value routed = mixture_of_experts(layer, x, router_logits(layer, x), {activation});
  const Value gate = ops.linear(x, {layer.model.float_projection(layer, "ffn_gate_inp_shexp", x.width, {1})});
  return routed + ops.gate(gate, Activation::sigmoid, shared_expert(layer, x, {activation}));
}

Value qwen35_feed_forward(Scope layer, Value x) {
  const Value normed = rms_norm(layer, "post_attention_norm", x);
  return layer.model.family().has_experts ? qwen35_moe(layer, normed, Activation::silu)
                                          : gated_mlp(layer, normed, Activation::silu);
}

void describe_qwen35(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  if (config.activation != Activation::silu) model.settings().refuse("activation", "must be silu");
  if (model.settings().count("attention.sliding_window") > 0)
    model.settings().refuse("attention.sliding_window", "is not supported in this family");
  const AttentionOptions attention{.heads = config.heads, .rope = config.rope, .qk_norm = true};
  Value x = with_media_rows(model, model.embed_tokens(config.width));
  for (const Scope layer : model.layers()) {
    const Value normed = rms_norm(layer, "attn_norm", x);
    x = x + (has_delta_net(layer) ? gated_delta_net(layer, normed) : gated_self_attention(layer, normed, attention));
    x = x + qwen35_feed_forward(layer, x);
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

// The block's layer is one with full attention, and uses the model's only RoPE table.
void describe_qwen35_prediction(ModelBuilder& model) {
  nextn_block(model, [&](Scope layer, Value x) {
    const AttentionOptions attention{.heads = Heads::read(layer), .rope = RopeId{}, .qk_norm = true};
    if (attention.heads.size < 2 * model.ops().plan()[RopeId{}].frequencies.size())
      model.settings().refuse("attention.key_length", "is too small for the model's RoPE");
    x = x + gated_self_attention(layer, rms_norm(layer, "attn_norm", x), attention);
    return x + qwen35_feed_forward(layer, x);
  });
}

void translate_qwen35(ModelSettings& settings) {
  settings.derive_size("ssm.inner_size",
                       settings.size("ssm.time_step_rank") * settings.config_size("linear_value_head_dim"));
  if (const auto listed = layers_of_type(settings, "linear_attention")) {
    const auto period = static_cast<size_t>(std::ranges::find(*listed, 0) - listed->begin()) + 1;
    settings.derive_size("full_attention_interval", period);
    if (*listed != periodic_layers(listed->size(), period)) settings.derive(kRecurrentLayers, *listed);
  }
  translate_mrope_sections(settings);
}

Family complete_qwen35_family(Family family) {
  family.describe = describe_qwen35;
  family.describe_prediction = describe_qwen35_prediction;
  family.translate = translate_qwen35;
  family.defaults = R"({"rms_norm_eps": 1e-6, "head_dim": 256, "partial_rotary_factor": 0.25,
                        "rope_parameters": {"mrope_section": [11, 11, 10]}})";
  family.settings = {{"full_attention_interval", "full_attention_interval"},
                     {"ssm.conv_kernel", "linear_conv_kernel_dim"},
                     {"ssm.state_size", "linear_key_head_dim"},
                     {"ssm.group_count", "linear_num_key_heads"},
                     {"ssm.time_step_rank", "linear_num_value_heads"},
                     {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}};
  family.tensors = {
      {"blk.#.attn_qkv", "model.layers.#.linear_attn.in_proj_qkv"},
      {"blk.#.attn_gate", "model.layers.#.linear_attn.in_proj_z"},
      {"blk.#.ssm_alpha", "model.layers.#.linear_attn.in_proj_a"},
      {"blk.#.ssm_beta", "model.layers.#.linear_attn.in_proj_b"},
      {"blk.#.ssm_conv1d", "model.layers.#.linear_attn.conv1d"},
      {"blk.#.ssm_dt", "model.layers.#.linear_attn.dt"},
      {"blk.#.ssm_a", "model.layers.#.linear_attn.A_log", {.change = ValueTransform::negated_exponential}},
      {"blk.#.ssm_norm", "model.layers.#.linear_attn.norm"},
      {"blk.#.ssm_out", "model.layers.#.linear_attn.out_proj"},
      {"blk.#.ffn_gate_inp_shexp", "model.layers.#.mlp.shared_expert_gate"},
      {"blk.#.ffn_gate_shexp", "model.layers.#.mlp.shared_expert.gate_proj"},
      {"blk.#.ffn_up_shexp", "model.layers.#.mlp.shared_expert.up_proj"},
      {"blk.#.ffn_down_shexp", "model.layers.#.mlp.shared_expert.down_proj"},
      {"blk.#.nextn.eh_proj", "mtp.fc"},
      {"blk.#.nextn.enorm", "mtp.pre_fc_norm_embedding", {.change = ValueTransform::plus_one}},
      {"blk.#.nextn.hnorm", "mtp.pre_fc_norm_hidden", {.change = ValueTransform::plus_one}},
      {"blk.#.nextn.shared_head_norm", "mtp.norm"}};
  family.allows_partial_rope = true;
  family.has_mrope = true;
  return with_zero_centered_norms(with_decoder_aliases(std::move(family)));
}

}  // namespace

Family qwen35_family() { return complete_qwen35_family({.architecture = "qwen35", .model_types = {"qwen3_5_text"}}); }

Family qwen35_moe_family() {
  return complete_qwen35_family(
      {.architecture = "qwen35moe", .model_types = {"qwen3_5_moe_text"}, .has_experts = true});
}

}  // namespace samovar
