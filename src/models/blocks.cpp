#include "models/blocks.h"

#include <cmath>

namespace samovar {
namespace {

Value linear(Scope scope, std::string_view name, Value x, const RowChoice& rows) {
  return scope.model.ops().linear(x, {.projection = scope.model.projection(scope, name, x.width, rows)});
}

// Normalizes each run of `size` values.
Value rms_norm(Scope scope, std::string_view name, Value x, size_t size) {
  ModelBuilder& model = scope.model;
  const auto epsilon = static_cast<float>(model.settings().positive("attention.layer_norm_rms_epsilon", 1e-6));
  return model.ops().norm(x, model.norm(scope, name, size, ops::Norm::Kind::rms, epsilon));
}

struct Projected {
  Value queries;
  Value keys;
  Value values;
};

// A checkpoint made for an FP8 cache keeps the scale beside the projection, or beside the whole attention.
StoreSide store_side(Scope layer, std::string_view projection, std::string_view scale_name, size_t size) {
  StoreSide side{size};
  using Name = std::pair<std::string_view, std::string_view>;
  for (const auto& [name, suffix] :
       {Name{"attn", "kv_scale"}, Name{"attn", scale_name}, Name{projection, scale_name}}) {
    for (const float scale : layer.model.constants(layer, name, suffix, 1)) {
      side.fp8_scale = std::abs(scale);  // FP8 is symmetric
      if (is_usable_scale(side.fp8_scale)) continue;
      fail("The {} of layer {} is {}, which cannot scale a cache. The model is damaged.", suffix, *layer.layer, scale);
    }
  }
  return side;
}

Value attend(Scope layer, const Projected& projected, const Heads& heads, std::optional<size_t> window = {}) {
  PlanBuilder& ops = layer.model.ops();
  const StoreId store = ops.remember(projected.keys, projected.values,
                                     {.head_count = heads.kv_count,
                                      .keys = store_side(layer, "attn_k", "k_scale", heads.size),
                                      .values = store_side(layer, "attn_v", "v_scale", heads.size),
                                      .window = window});
  const auto scale = static_cast<float>(1 / std::sqrt(static_cast<double>(heads.size)));
  return ops.attend(projected.queries, {.store = store, .head_count = heads.count, .scale = scale});
}

}  // namespace

Heads Heads::read(const ModelSettings& settings) {
  const size_t count = settings.size("attention.head_count");
  const Heads heads{.count = count,
                    .kv_count = settings.size("attention.head_count_kv", count),
                    .size = settings.size("attention.key_length", settings.size("embedding_length") / count)};
  if (count % heads.kv_count != 0) settings.refuse("attention.head_count_kv", "does not divide the number of heads");
  if (heads.size == 0 || heads.size > kLargestHead) {
    settings.refuse("attention.key_length", fmt::format("is {}, and should be 1 to {}", heads.size, kLargestHead));
  }
  return heads;
}

Value rms_norm(Scope scope, std::string_view name, Value x) { return rms_norm(scope, name, x, x.width); }

Value layer_norm(Scope scope, std::string_view name, Value x) {
  ModelBuilder& model = scope.model;
  const auto epsilon = static_cast<float>(model.settings().positive("attention.layer_norm_epsilon", 1e-5));
  return model.ops().norm(x, model.norm(scope, name, x.width, ops::Norm::Kind::layer, epsilon));
}

Value self_attention(Scope layer, Value x, const AttentionOptions& options) {
  const Heads& heads = options.heads;
  Value queries = linear(layer, "attn_q", x, {.count = heads.count * heads.size, .rotary_head = heads.size});
  Value keys = linear(layer, "attn_k", x, {.count = heads.kv_count * heads.size, .rotary_head = heads.size});
  const Value values = linear(layer, "attn_v", x, {heads.kv_count * heads.size});
  if (options.qk_norm) {
    queries = rms_norm(layer, "attn_q_norm", queries, heads.size);
    keys = rms_norm(layer, "attn_k_norm", keys, heads.size);
  }
  queries = layer.model.ops().rope(queries, {options.rope, heads.size});
  keys = layer.model.ops().rope(keys, {options.rope, heads.size});
  return linear(layer, "attn_output", attend(layer, {queries, keys, values}, heads, options.window), {x.width});
}

Value fused_self_attention(Scope layer, Value x, const Heads& heads) {
  const size_t query_width = heads.count * heads.size;
  const size_t kv_width = heads.kv_count * heads.size;
  const auto part = [&](size_t first, size_t count) {
    return linear(layer, "attn_qkv", x, {.count = count, .first = first, .of = query_width + 2 * kv_width});
  };
  const Projected projected{part(0, query_width), part(query_width, kv_width), part(query_width + kv_width, kv_width)};
  return linear(layer, "attn_output", attend(layer, projected, heads), {x.width});
}

Value mlp(Scope layer, Value x, size_t hidden_width, Activation activation) {
  const Projection up = layer.model.projection(layer, "ffn_up", x.width, {hidden_width});
  return linear(layer, "ffn_down", layer.model.ops().linear(x, {up, activation}), {x.width});
}

Value gated_mlp(Scope layer, Value x, size_t hidden_width, Activation activation) {
  const Projection gate = layer.model.projection(layer, "ffn_gate", x.width, {hidden_width});
  const Projection up = layer.model.projection(layer, "ffn_up", x.width, {hidden_width});
  return linear(layer, "ffn_down", layer.model.ops().linear(x, {gate, activation, up}), {x.width});
}

Value mixture_of_experts(Scope layer, Value x, Activation activation) {
  ModelBuilder& model = layer.model;
  const ModelSettings& settings = model.settings();
  const size_t count = settings.size("expert_count");
  const size_t hidden_width = settings.size("expert_feed_forward_length");
  // GGUF files seldom have the key, and mean yes. transformers' default is no.
  ops::Mixture mixture{.active = settings.size("expert_used_count"),
                       .renormalizes = settings.flag("expert_weights_norm").value_or(settings.from_gguf())};
  if (mixture.active > count) settings.refuse("expert_used_count", fmt::format("is more than the {} experts", count));
  const Value scores = model.ops().linear(x, {model.float_projection(layer, "ffn_gate_inp", x.width, {count})});
  for (size_t index = 0; index < count; ++index) {
    const Scope expert{model, layer.layer, index};
    mixture.experts.push_back({{model.projection(expert, "ffn_gate_exps", x.width, {hidden_width}), activation,
                                model.projection(expert, "ffn_up_exps", x.width, {hidden_width})},
                               model.projection(expert, "ffn_down_exps", hidden_width, {x.width})});
  }
  return model.ops().mixture(x, scores, std::move(mixture));
}

Activation read_activation(const ModelSettings& settings, std::string_view key, Activation usual) {
  const auto name = settings.text(key);
  if (!name) return usual;
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
  settings.refuse(key, fmt::format("is '{}'; samovar has silu and gelu_new", *name));
}

}  // namespace samovar
