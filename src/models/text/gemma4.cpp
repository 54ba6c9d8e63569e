// Gemma 4: Gemma 3's layout, with wider heads in the full-attention layers. The small models have per-layer embeddings
// (PLE) and KV sharing: their last layers read earlier layers' KV caches. 26B-A4B has an MoE beside each dense MLP.
#include <cmath>
#include <numbers>

#include "models/blocks/moe.h"
#include "models/blocks/rope.h"
#include "models/text/gemma.h"

namespace samovar {
namespace {

// What the sliding-window layers have in common, or the full-attention layers.
struct LayerKind {
  std::string_view key_suffix;
  RopeId rope;
  std::optional<KvCacheId> last_kv_cache;  // the latest of this kind, which KV-sharing layers read
};

Value gemma4_attention(Scope layer, Value x, std::optional<size_t> window, LayerKind& kind) {
  ModelBuilder& model = layer.model;
  const Heads heads = Heads::read(layer, kind.key_suffix);
  const AttentionOptions options{.heads = heads, .window = window, .scale = 1};
  const auto norm_and_rope = [&](std::string_view norm, Value y) {
    return model.ops().rope(rms_norm(layer, norm, y, heads.size), {kind.rope, heads.size});
  };

  Value queries = linear(layer, "attn_q", x, {heads.count * heads.size});
  if (*layer.layer + model.settings().count("attention.shared_kv_layers") < model.ops().plan().layer_count) {
    const RowSlice rows{heads.kv_count * heads.size};
    const Value keys = linear(layer, "attn_k", x, rows);
    // A layer without a V projection (attention_k_eq_v) takes its values from the K projection.
    Value values = model.has(layer, "attn_v") ? linear(layer, "attn_v", x, rows) : keys;
    values = rms_norm_without_gain(values, heads.size, rms_epsilon(layer));
    queries = norm_and_rope("attn_q_norm", queries);
    kind.last_kv_cache = write_kv(layer, norm_and_rope("attn_k_norm", keys), values, options);
  } else {
    if (!kind.last_kv_cache || heads.count % model.ops().plan()[*kind.last_kv_cache].head_count != 0) {
      model.settings().refuse("attention.shared_kv_layers", "leaves a layer no cache of its kind to read");
    }
    for (const char* unused : {"attn_k", "attn_v", "attn_k_norm"}) model.skip(layer, unused);
    queries = norm_and_rope("attn_q_norm", queries);
  }
  return block_output(layer, "attn_output", attend(layer, queries, *kind.last_kv_cache, options), {x.width});
}

Value gemma4_feed_forward(Scope layer, Value x, Activation activation) {
  const Value dense = gated_mlp(layer, rms_norm(layer, "ffn_norm", x), activation);
  if (!layer.model.has(layer, "ffn_gate_inp")) return dense;
  const ops::Norm router_norm{.kind = ops::Norm::Kind::rms,
                              .size = x.width,
                              .epsilon = rms_epsilon(layer),
                              .gain = layer.model.vector(layer, "ffn_gate_inp", "scale", {x.width}),
                              .factor = static_cast<float>(1 / std::sqrt(x.width))};
  const Value logits = router_logits(layer, layer.model.ops().norm(x, router_norm));
  Value routed = mixture_of_experts(layer, rms_norm(layer, "pre_ffw_norm_2", x), logits, {activation});
  routed = rms_norm(layer, "post_ffw_norm_2", routed);
  return routed + rms_norm(layer, "post_ffw_norm_1", dense);
}

// The per-layer embeddings of all layers: [layer][size] for each token.
Value per_layer_inputs(ModelBuilder& model, Value x, size_t size) {
  const size_t width = model.layers().size() * size;
  const Value looked_up = model.embed("per_layer_token_embd", ops::Embed::By::token, width) * std::sqrt(size);
  const Value projected = linear(model.top(), "per_layer_model_proj", x, {width}) * (1 / std::sqrt(x.width));
  return (looked_up + rms_norm(model.top(), "per_layer_proj_norm", projected, size)) * (1 / std::numbers::sqrt2);
}

// This layer's slice of `inputs`, gated by the hidden state and projected back to the model's width.
Value per_layer_embedding(Scope layer, Value x, Value inputs, size_t size, Activation activation) {
  PlanBuilder& ops = layer.model.ops();
  const Value gate = linear(layer, "inp_gate", x, {size});
  const Value gated = ops.gate(gate, activation, ops.slice(inputs, {*layer.layer * size, size, inputs.width}));
  return rms_norm(layer, "post_norm", linear(layer, "proj", gated, {x.width}));
}

void describe_gemma4(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model, Activation::gelu_tanh, kGemmaWindowPeriod);
  const size_t sliding_head_size = Heads::read(model.layers().front(), "_swa").size;
  LayerKind full{"", config.rope};
  LayerKind sliding{"_swa", model.ops().add(read_sliding_window_rope_table(model, sliding_head_size))};
  const size_t input_size = model.settings().count("embedding_length_per_layer_input");

  Value x = gemma_embedding(model);
  const Value inputs = input_size > 0 ? per_layer_inputs(model, x, input_size) : x;
  for (const Scope layer : model.layers()) {
    const auto window = config.window(layer);
    x = x + rms_norm(layer, "post_attention_norm",
                     gemma4_attention(layer, rms_norm(layer, "attn_norm", x), window, window ? sliding : full));
    x = x + rms_norm(layer, "post_ffw_norm", gemma4_feed_forward(layer, x, config.activation));
    if (input_size > 0) x = x + per_layer_embedding(layer, x, inputs, input_size, config.activation);
    if (model.has(layer, "layer_output_scale")) x = x * model.scalar(layer, "layer_output_scale").value_or(1);
  }
  gemma_lm_head(model, x);
}

// A size of the full-attention layers from per_layer_config, where newer files list what differs for each layer. The
// layer numbers in its keys may have leading zeros, so keys are matched by their ending.
std::optional<size_t> size_in_full_layers(const ModelSettings& settings, std::string_view name) {
  std::optional<size_t> size;
  for (const auto& entry : settings.config().values()) {
    const std::string& key = entry.first;
    if (!key.starts_with("per_layer_config.")) continue;
    if (!key.ends_with(".head_dim") && !key.ends_with(".num_key_value_heads")) settings.refuse(key, "is not supported");
    if (key.ends_with(name)) size = settings.config_size(key);
  }
  return size;
}

void translate_gemma4(ModelSettings& settings) {
  const Settings& config = settings.config();
  const size_t layer_count = settings.block_count();
  Settings::Integers sliding =
      layers_of_type(settings, "sliding_attention").value_or(periodic_layers(layer_count, kGemmaWindowPeriod));
  sliding.back() = 0;
  const size_t kv_count = settings.size("attention.head_count_kv");
  const bool has_global_count = config.flag("attention_k_eq_v") == true && config.has("num_global_key_value_heads");
  const size_t full_kv_count =
      size_in_full_layers(settings, ".num_key_value_heads")
          .value_or(has_global_count ? settings.config_size("num_global_key_value_heads") : kv_count);
  Settings::Integers kv_counts;
  Settings::Integers widths;
  for (size_t layer = 0; layer < layer_count; ++layer) {
    const bool shares_kv = layer + settings.count("attention.shared_kv_layers") >= layer_count;
    const size_t multiple = shares_kv && config.flag("use_double_wide_mlp") == true ? 2 : 1;
    kv_counts.push_back(static_cast<int64_t>(sliding[layer] != 0 ? kv_count : full_kv_count));
    widths.push_back(static_cast<int64_t>(settings.config_size("intermediate_size") * multiple));
  }
  settings.derive("attention.sliding_window_pattern", sliding);
  settings.derive("attention.head_count_kv", kv_counts);
  settings.derive("feed_forward_length", widths);
  settings.derive_size("attention.key_length",
                       size_in_full_layers(settings, ".head_dim").value_or(settings.config_size("global_head_dim")));
  if (!settings.has("embedding_length_per_layer_input")) settings.derive_size("embedding_length_per_layer_input", 0);
}

}  // namespace

Family gemma4_family() {
  using Part = TensorLayout::Part;
  return with_gemma_aliases(
      {.architecture = "gemma4",
       .model_types = {"gemma4_text", "gemma4_unified_text"},
       .describe = describe_gemma4,
       .translate = translate_gemma4,
       .defaults = R"({"head_dim": 256, "global_head_dim": 512, "rms_norm_eps": 1e-6, "sliding_window": 512})",
       .settings = {{"attention.key_length_swa", "head_dim"},
                    {"attention.shared_kv_layers", "num_kv_shared_layers"},
                    {"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
                    {"expert_used_count", "top_k_experts"}},
       .tensors = {{"per_layer_token_embd", "model.embed_tokens_per_layer"},
                   {"per_layer_model_proj", "model.per_layer_model_projection"},
                   {"per_layer_proj_norm", "model.per_layer_projection_norm"},
                   {"blk.#.inp_gate", "model.layers.#.per_layer_input_gate"},
                   {"blk.#.proj", "model.layers.#.per_layer_projection"},
                   {"blk.#.post_norm", "model.layers.#.post_per_layer_input_norm"},
                   {"blk.#.layer_output_scale", "model.layers.#.layer_scalar"},
                   {"blk.#.pre_ffw_norm_2", "model.layers.#.pre_feedforward_layernorm_2"},
                   {"blk.#.post_ffw_norm_1", "model.layers.#.post_feedforward_layernorm_1"},
                   {"blk.#.post_ffw_norm_2", "model.layers.#.post_feedforward_layernorm_2"},
                   {"blk.#.ffn_gate_inp", "model.layers.#.router.proj"},
                   {"blk.#.ffn_gate_inp", "model.layers.#.router"},
                   {"blk.#.ffn_gate_exps", "model.layers.#.experts.gate_up_proj", {Part::first_half}},
                   {"blk.#.ffn_gate_exps", "model.layers.#.experts.@.gate_proj"},
                   {"blk.#.ffn_up_exps", "model.layers.#.experts.gate_up_proj", {Part::second_half}},
                   {"blk.#.ffn_up_exps", "model.layers.#.experts.@.up_proj"},
                   {"blk.#.ffn_down_exps", "model.layers.#.experts.down_proj"},
                   {"blk.#.ffn_down_exps", "model.layers.#.experts.@.down_proj"},
                   {"blk.#.ffn_down_exps_factors", "model.layers.#.router.per_expert_scale"}},
       .has_experts = true});
}

}  // namespace samovar
