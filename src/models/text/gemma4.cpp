// Gemma 4: Gemma 3's layout, with wider heads in the full-attention layers. The small models have per-layer embeddings
// (PLE) and KV sharing: their last layers read earlier layers' KV caches. 26B-A4B has an MoE beside each dense MLP.
// An assistant is a prediction block in a checkpoint of its own: a few narrow layers that all read the model's caches.
#include <cmath>
#include <numbers>
#include <utility>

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
  bool sees_whole_span = false;
};

constexpr std::string_view kBidirectionalPictures = "attention.bidirectional_pictures";

// Whether the rows of a picture see each other in the sliding-window layers. Other converters' files do not say. They
// do in all models but the small ones, which are those with per-layer embeddings.
bool has_bidirectional_pictures(const ModelSettings& settings) {
  const bool usual = settings.count("embedding_length_per_layer_input") == 0;
  const bool stated = settings.flag(kBidirectionalPictures).value_or(usual);
  settings.mark_extension(kBidirectionalPictures, stated == usual);
  return stated;
}

Value gemma4_attention(Scope layer, Value x, std::optional<size_t> window, LayerKind& kind) {
  ModelBuilder& model = layer.model;
  const Heads heads = Heads::read(layer, kind.key_suffix);
  const AttentionOptions options{.heads = heads, .window = window, .scale = 1, .sees_whole_span = kind.sees_whole_span};
  const auto norm_and_rope = [&](std::string_view norm, Value y) {
    return model.ops().rope(rms_norm(layer, norm, y, heads.size), {kind.rope, heads.size});
  };

  Value queries = linear(layer, "attn_q", x, {heads.count * heads.size});
  if (*layer.layer + model.settings().count("attention.shared_kv_layers") < model.layers().size()) {
    const RowSlice rows{heads.kv_count * heads.size};
    const Value keys = linear(layer, "attn_k", x, rows);
    // A layer without a V projection (attention_k_eq_v) takes its values from the K projection.
    Value values = model.has(layer, "attn_v") ? linear(layer, "attn_v", x, rows) : keys;
    values = rms_norm_without_gain(values, heads.size, rms_epsilon(layer));
    queries = norm_and_rope("attn_q_norm", queries);
    kind.last_kv_cache = write_kv(layer, norm_and_rope("attn_k_norm", keys), values, options);
  } else {
    const KvCache* shared = kind.last_kv_cache ? &model.ops().plan()[*kind.last_kv_cache] : nullptr;
    if (shared == nullptr || heads.count % shared->head_count != 0 || heads.size != shared->keys.size) {
      model.settings().refuse("attention.shared_kv_layers", "leaves a layer no cache of its kind and shape to read");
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

// The per-layer embeddings of all layers: [layer][size] for each token. A picture's row looks up the pad token.
Value per_layer_inputs(ModelBuilder& model, Value x, size_t size) {
  if (model.with_media() && model.settings().config().integer("pad_token_id").value_or(0) != 0)
    model.settings().refuse("pad_token_id", "must be 0 for the model to take pictures");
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

// An assistant's layers write no cache, and read the two that are given.
Value gemma4_layers(ModelBuilder& model, const DecoderConfig& config, Value x, std::optional<KvCacheId> full_cache = {},
                    std::optional<KvCacheId> sliding_cache = {}) {
  const size_t sliding_head_size = Heads::read(model.layers().front(), "_swa").size;
  LayerKind full{"", config.rope, full_cache};
  LayerKind sliding{"_swa", model.ops().add(read_sliding_window_rope_table(model, sliding_head_size)), sliding_cache};
  sliding.sees_whole_span =
      model.family().assists.empty() && has_bidirectional_pictures(model.settings()) && model.with_media();
  const size_t input_size = model.settings().count("embedding_length_per_layer_input");

  const Value inputs = input_size > 0 ? per_layer_inputs(model, x, input_size) : x;
  for (const Scope layer : model.layers()) {
    const auto window = config.window(layer);
    x = x + rms_norm(layer, "post_attention_norm",
                     gemma4_attention(layer, rms_norm(layer, "attn_norm", x), window, window ? sliding : full));
    x = x + rms_norm(layer, "post_ffw_norm", gemma4_feed_forward(layer, x, config.activation));
    if (input_size > 0) x = x + per_layer_embedding(layer, x, inputs, input_size, config.activation);
    if (model.has(layer, "layer_output_scale")) x = x * model.scalar(layer, "layer_output_scale").value_or(1);
  }
  return x;
}

void describe_gemma4(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model, Activation::gelu_tanh, kGemmaWindowPeriod);
  gemma_lm_head(model, gemma4_layers(model, config, gemma_embedding(model)));
}

std::optional<KvCacheId> last_kv_cache(const Plan& plan, bool has_window) {
  for (size_t i = plan.kv_caches.size(); i-- > 0;) {
    if (plan.kv_caches[i].window.has_value() == has_window) return id_at<KvCacheId>(i);
  }
  return std::nullopt;
}

// An assistant's window covers the model's last evaluated token, and as many before it as the setting says.
std::optional<KvCacheId> assistant_window_view(ModelBuilder& model) {
  Plan& plan = model.ops().plan();
  const std::optional<KvCacheId> viewed = last_kv_cache(plan, true);
  if (!viewed) return std::nullopt;
  KvCache view = plan[*viewed];
  view.window = model.settings().count("attention.sliding_window") + 1;
  view.view_of = viewed;
  plan.kv_caches.push_back(view);
  return id_at<KvCacheId>(plan.kv_caches.size() - 1);
}

// With use_ordered_embeddings. llama.cpp's converter leaves the clusters out, so its files score every token.
void clustered_head(ModelBuilder& model, std::string_view table, Value x) {
  const ModelSettings& settings = model.settings();
  TokenClusters clusters{.table = model.token_table(model.top(), table, x.width),
                         .tokens = model.token_order("masked_embd_ordering"),
                         .count = settings.config_size("num_centroids"),
                         .top_k = settings.config_size("centroid_intermediate_top_k")};
  if (clusters.tokens.size() % clusters.count != 0) settings.refuse("num_centroids", "does not divide the vocabulary");
  if (clusters.top_k > clusters.count) settings.refuse("centroid_intermediate_top_k", "is more than num_centroids");
  PlanBuilder& ops = model.ops();
  ops.join(
      {ops.linear(x, {model.float_projection(model.top(), "masked_embd_centroids", x.width, {clusters.count})}), x});
  ops.plan().draft_pass.value().clusters = std::move(clusters);
}

void describe_gemma4_assistant(ModelBuilder& model) {
  PlanBuilder& ops = model.ops();
  ModelSettings& settings = model.settings();
  const Value hidden = ops.begin_draft_pass();
  if (const size_t width = settings.size("embedding_length_out"); width != hidden.width) {
    settings.refuse(
        "embedding_length_out",
        fmt::format("is {}, and the model's width is {}. Give -md the assistant that was made for this model", width,
                    hidden.width));
  }
  settings.derive_size("attention.shared_kv_layers", model.layers().size());
  settings.derive_size("embedding_length_per_layer_input", 0);
  const auto config = DecoderConfig::read(model, Activation::gelu_tanh, kGemmaWindowPeriod);

  Value x = ops.join({ops.embed_as_model() * std::sqrt(hidden.width), hidden});
  x = linear(model.top(), "nextn.pre_projection", x, {config.width});
  const std::optional<KvCacheId> sliding_cache = assistant_window_view(model);
  x = gemma4_layers(model, config, x, last_kv_cache(ops.plan(), false), sliding_cache);
  x = rms_norm(model.top(), "output_norm", x);
  ops.write_hidden(linear(model.top(), "nextn.post_projection", x, {hidden.width}));

  model.skip(model.top(), "token_embd");  // tokens are embedded by the model, so this is at most a tied head
  const std::string_view head = model.has(model.top(), "output") ? "output" : "token_embd";
  if (settings.config().flag("use_ordered_embeddings") == true) {
    clustered_head(model, head, x);
  } else {
    for (const char* unused : {"masked_embd_centroids", "masked_embd_ordering"}) model.skip(model.top(), unused);
    linear(model.top(), head, x, {ops.plan().vocabulary_size()});
  }
  ops.end_draft_pass();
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
  if (config.has("vision_config.model_type")) {
    const auto stated = config.values().find("use_bidirectional_attention");
    settings.derive(kBidirectionalPictures, stated != config.values().end()
                                                ? stated->second == Settings::Value("vision")
                                                : config.text("model_type") == "gemma4_unified_text");
  }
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

Family gemma4_assistant_family() {
  Family family = gemma4_family();
  family.assists = std::exchange(family.architecture, "gemma4-assistant");
  family.model_types = {"gemma4_assistant", "gemma4_unified_assistant"};
  family.describe = nullptr;
  family.describe_prediction = describe_gemma4_assistant;
  family.defaults = R"({"head_dim": 256, "global_head_dim": 512, "rms_norm_eps": 1e-6, "sliding_window": 512,
                        "backbone_hidden_size": 1536, "num_centroids": 2048, "centroid_intermediate_top_k": 32})";
  family.settings.push_back({"embedding_length_out", "backbone_hidden_size"});
  family.tensors.insert(family.tensors.end(), {{"nextn.pre_projection", "pre_projection"},
                                               {"nextn.post_projection", "post_projection"},
                                               {"masked_embd_centroids", "masked_embedding.centroids"},
                                               {"masked_embd_ordering", "masked_embedding.token_ordering"}});
  return family;
}

}  // namespace samovar
