// MiniCPM3: all heads' keys and values are linear in one small latent. The cache holds that latent alone: each head's
// key matrix is applied to its query instead, and its value matrix to its result.
#include <cmath>

#include "models/blocks/decoder.h"
#include "models/blocks/rope.h"

namespace samovar {
namespace {

constexpr float kLatentEpsilon = 1e-6F;

struct LatentHeads {
  size_t count;
  size_t rank;          // of the latent
  size_t turning_size;  // the part of a key that RoPE turns, which all heads share
  size_t key_size;      // with that part
  size_t value_size;
  RopeId rope;
};

LatentHeads read_latent_heads(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  LatentHeads heads{.count = settings.size("attention.head_count"),
                    .rank = settings.size("attention.kv_lora_rank"),
                    .turning_size = settings.size("rope.dimension_count"),
                    .key_size = settings.size("attention.key_length")};
  heads.value_size = settings.size("attention.value_length", settings.size("embedding_length") / heads.count);
  settings.accept("attention.head_count_kv", static_cast<int64_t>(heads.count));
  if (heads.key_size <= heads.turning_size)
    settings.refuse("attention.key_length", "is no more than the part that turns");
  if (heads.rank + heads.turning_size > kLargestHead) {
    settings.refuse("attention.kv_lora_rank", fmt::format("makes a latent of over {} values", kLargestHead));
  }
  heads.rope = model.ops().add(read_rope_table(model, heads.turning_size));
  return heads;
}

// attn_kv_b has each head's key matrix and then its value matrix.
RowChoice rows_of_head(const LatentHeads& heads, size_t head, size_t first, size_t count) {
  const size_t rows = heads.key_size - heads.turning_size + heads.value_size;
  return {count, head * rows + first, heads.count * rows};
}

Value latent_attention(Scope layer, Value x, const LatentHeads& heads) {
  ModelBuilder& model = layer.model;
  PlanBuilder& ops = model.ops();
  const size_t still_size = heads.key_size - heads.turning_size;
  const size_t stored_size = heads.rank + heads.turning_size;
  const auto turned = [&](Value y) { return ops.rope(y, {heads.rope, heads.turning_size}); };

  Value queries = linear(layer, "attn_q_a", x, {model.settings().size("attention.q_lora_rank")});
  const Value latent = linear(layer, "attn_kv_a_mqa", x, {heads.rank, 0, stored_size});
  const Value position = linear(layer, "attn_kv_a_mqa", x, {heads.turning_size, heads.rank, stored_size});
  const Value stored = ops.join({rms_norm(layer, "attn_kv_a_norm", latent, {}, kLatentEpsilon), turned(position)});
  const AttentionOptions options{.heads = {heads.count, 1, stored_size}, .scale = 1 / std::sqrt(heads.key_size)};
  const KvCacheId kv_cache = write_kv(layer, stored, stored, options);

  queries = rms_norm(layer, "attn_q_a_norm", queries, {}, kLatentEpsilon);
  queries = linear(layer, "attn_q_b", queries, {heads.count * heads.key_size});
  std::vector<Value> parts;
  for (size_t head = 0; head < heads.count; ++head) {
    const RowChoice rows = rows_of_head(heads, head, 0, still_size);
    parts.push_back(ops.linear(ops.slice(queries, {head * heads.key_size, still_size, queries.width}),
                               {model.transposed_projection(layer, "attn_kv_b", heads.rank, rows)}));
  }
  queries = ops.join({ops.join(parts), turned(ops.slice(queries, {still_size, heads.turning_size, heads.key_size}))},
                     heads.count);

  const Value attended = attend(layer, queries, kv_cache, options);
  for (size_t head = 0; head < heads.count; ++head) {
    parts[head] = linear(layer, "attn_kv_b", ops.slice(attended, {head * stored_size, heads.rank, attended.width}),
                         rows_of_head(heads, head, still_size, heads.value_size));
  }
  return linear(layer, "attn_output", ops.join(parts), {x.width});
}

void describe_minicpm3(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  const size_t width = settings.size("embedding_length");
  const Activation activation = read_activation(settings, Activation::silu);
  const LatentHeads heads = read_latent_heads(model);
  const double block_scale = settings.own("depth_scale", 1.4) / std::sqrt(model.layers().size());

  Value x = model.embed_tokens(width) * settings.own("embedding_scale", 12);
  for (const Scope layer : model.layers()) {
    x = x + latent_attention(layer, rms_norm(layer, "attn_norm", x), heads) * block_scale;
    x = x + gated_mlp(layer, rms_norm(layer, "ffn_norm", x), activation) * block_scale;
  }
  model.logits(rms_norm(model.top(), "output_norm", x) *
               (settings.own("base_width", 256) / static_cast<double>(width)));
}

void translate_minicpm3(ModelSettings& settings) {
  if (settings.config().has("rope_parameters.mscale_all_dim")) {
    settings.refuse("rope_parameters.mscale_all_dim", "is not supported in this family");
  }
  const size_t turning_size = settings.config_size("qk_rope_head_dim");
  settings.derive_size("rope.dimension_count", turning_size);
  settings.derive_size("attention.key_length", settings.config_size("qk_nope_head_dim") + turning_size);
  settings.derive_size("attention.head_count_kv", settings.size("attention.head_count"));
}

}  // namespace

Family minicpm3_family() {
  return with_decoder_names({.architecture = "minicpm3",
                             .model_types = {"minicpm3"},
                             .describe = describe_minicpm3,
                             .translate = translate_minicpm3,
                             .defaults = R"({"rms_norm_eps": 1e-5})",
                             .settings = {{"attention.q_lora_rank", "q_lora_rank"},
                                          {"attention.kv_lora_rank", "kv_lora_rank"},
                                          {"attention.value_length", "v_head_dim"},
                                          {"embedding_scale", "scale_emb"},
                                          {"depth_scale", "scale_depth"},
                                          {"base_width", "dim_model_base"}},
                             .tensors = {{"blk.#.attn_q_a", "model.layers.#.self_attn.q_a_proj"},
                                         {"blk.#.attn_q_a_norm", "model.layers.#.self_attn.q_a_layernorm"},
                                         {"blk.#.attn_q_b", "model.layers.#.self_attn.q_b_proj"},
                                         {"blk.#.attn_kv_a_mqa", "model.layers.#.self_attn.kv_a_proj_with_mqa"},
                                         {"blk.#.attn_kv_a_norm", "model.layers.#.self_attn.kv_a_layernorm"},
                                         {"blk.#.attn_kv_b", "model.layers.#.self_attn.kv_b_proj"}}});
}

}  // namespace samovar
