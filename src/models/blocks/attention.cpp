#include "models/blocks/attention.h"

#include <cmath>

namespace samovar {
namespace {

struct Qkv {
  Value queries;
  Value keys;
  Value values;
};

// The key side or the value side of a layer's KV cache. A checkpoint that was calibrated for an FP8 cache has the scale
// under the attention module or under the projection. If it has several, the last in the list below is used.
KvCacheSide kv_cache_side(Scope layer, std::string_view projection, std::string_view scale_name, size_t size) {
  KvCacheSide side{size};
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

Qkv project_qkv(Scope layer, Value x, const Heads& heads, size_t query_width) {
  const size_t kv_width = heads.kv_count * heads.size;
  return {linear(layer, "attn_q", x, {.count = query_width, .rope_head_size = heads.size}),
          linear(layer, "attn_k", x, {.count = kv_width, .rope_head_size = heads.size}),
          linear(layer, "attn_v", x, {kv_width})};
}

// QK-norm, RoPE, the KV write and attention.
Value attend_to_qkv(Scope layer, Qkv qkv, const AttentionOptions& options) {
  const size_t size = options.heads.size;
  if (options.qk_norm) {
    qkv.queries = rms_norm(layer, "attn_q_norm", qkv.queries, size);
    qkv.keys = rms_norm(layer, "attn_k_norm", qkv.keys, size);
  }
  if (options.rope) {
    qkv.queries = layer.model.ops().rope(qkv.queries, {options.query_rope.value(), size});
    qkv.keys = layer.model.ops().rope(qkv.keys, {*options.rope, size});
  }
  return attend(layer, qkv.queries, write_kv(layer, qkv.keys, qkv.values, options), options);
}

}  // namespace

Heads Heads::read(Scope layer, std::string_view suffix) {
  ModelSettings& settings = layer.model.settings();
  const std::string size_key = fmt::format("attention.key_length{}", suffix);
  const size_t count = settings.size_at("attention.head_count", layer.layer.value());
  const Heads heads{.count = count,
                    .kv_count = settings.size_at("attention.head_count_kv", *layer.layer, count),
                    .size = settings.size(size_key, settings.size("embedding_length") / count)};
  if (count % heads.kv_count != 0) settings.refuse("attention.head_count_kv", "does not divide the number of heads");
  if (heads.size == 0 || heads.size > kMaxHeadDim) {
    settings.refuse(size_key, fmt::format("is {}, and should be 1 to {}", heads.size, kMaxHeadDim));
  }
  const std::string value_key = fmt::format("attention.value_length{}", suffix);
  settings.accept(value_key, static_cast<int64_t>(heads.size));
  settings.derive_size(value_key, heads.size);
  return heads;
}

Value self_attention(Scope layer, Value x, const AttentionOptions& options) {
  const Qkv qkv = project_qkv(layer, x, options.heads, options.heads.count * options.heads.size);
  return block_output(layer, "attn_output", attend_to_qkv(layer, qkv, options), {x.width});
}

Value gated_self_attention(Scope layer, Value x, const AttentionOptions& options) {
  PlanBuilder& ops = layer.model.ops();
  const size_t size = options.heads.size;
  Qkv qkv = project_qkv(layer, x, options.heads, 2 * options.heads.count * size);
  const Value gates = ops.slice(qkv.queries, {size, size, 2 * size});
  qkv.queries = ops.slice(qkv.queries, {0, size, 2 * size});
  const Value attended = attend_to_qkv(layer, qkv, options);
  return block_output(layer, "attn_output", ops.gate(gates, Activation::sigmoid, attended), {x.width});
}

KvCacheId write_kv(Scope layer, Value keys, Value values, const AttentionOptions& options) {
  const bool is_latent = keys.id == values.id;
  const KvCacheSide key_side = kv_cache_side(layer, "attn_k", "k_scale", options.heads.size);
  const KvCacheSide value_side = kv_cache_side(layer, "attn_v", "v_scale", options.heads.size);
  return layer.model.ops().write_kv(keys, values,
                                    {.head_count = options.heads.kv_count,
                                     .keys = key_side,
                                     .values = is_latent ? key_side : value_side,
                                     .window = options.window,
                                     .is_latent = is_latent,
                                     .layer = layer.layer.value()});
}

Value attend(Scope layer, Value queries, KvCacheId kv_cache, const AttentionOptions& options) {
  const Heads& heads = options.heads;
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(heads.size)));
  layer.model.settings().accept("attention.scale", scale);
  ops::Attention op{.kv_cache = kv_cache,
                    .head_count = heads.count,
                    .scale = static_cast<float>(scale),
                    .is_causal = options.is_causal,
                    .sees_whole_span = options.sees_whole_span};
  if (options.has_sinks) op.sinks = layer.model.vector(layer, "attn_sinks", "weight", {heads.count});
  return layer.model.ops().attend(queries, op);
}

}  // namespace samovar
