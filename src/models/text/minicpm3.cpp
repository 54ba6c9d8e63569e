// MiniCPM3: multi-head latent attention (MLA), as in DeepSeek-V2. Every head's keys and values are linear functions of
// one low-rank latent, so the KV cache holds only that latent and a small RoPE key. This is the absorbed form of MLA:
// each head's key up-projection is applied to its query, and its value up-projection to its attention output.
#include <cmath>

#include "models/blocks/decoder.h"
#include "models/blocks/rope.h"

namespace samovar {
namespace {

constexpr float kLatentEpsilon = 1e-6F;

struct MlaConfig {
  size_t head_count;
  size_t kv_lora_rank;  // the size of the latent
  size_t rope_dim;      // the part of a key that RoPE rotates, which all heads share
  size_t key_size;      // nope_dim + rope_dim, where nope_dim is the part without RoPE
  size_t value_size;
  RopeId rope;
};

MlaConfig read_mla_config(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  MlaConfig mla{.head_count = settings.size("attention.head_count"),
                .kv_lora_rank = settings.size("attention.kv_lora_rank"),
                .rope_dim = settings.size("rope.dimension_count"),
                .key_size = settings.size("attention.key_length")};
  mla.value_size = settings.size("attention.value_length", settings.size("embedding_length") / mla.head_count);
  settings.accept("attention.head_count_kv", static_cast<int64_t>(mla.head_count));
  if (mla.key_size <= mla.rope_dim) settings.refuse("attention.key_length", "is no more than the part that turns");
  if (mla.kv_lora_rank + mla.rope_dim > kMaxHeadDim) {
    settings.refuse("attention.kv_lora_rank", fmt::format("makes a latent of over {} values", kMaxHeadDim));
  }
  mla.rope = model.ops().add(read_rope_table(model, mla.rope_dim));
  return mla;
}

// Rows of one head in attn_kv_b, which is [head][nope_dim key rows, then value_size value rows][kv_lora_rank].
RowSlice rows_of_head(const MlaConfig& mla, size_t head, size_t first, size_t count) {
  const size_t rows = mla.key_size - mla.rope_dim + mla.value_size;
  return {count, head * rows + first, mla.head_count * rows};
}

Value latent_attention(Scope layer, Value x, const MlaConfig& mla) {
  ModelBuilder& model = layer.model;
  PlanBuilder& ops = model.ops();
  const size_t nope_dim = mla.key_size - mla.rope_dim;
  const size_t cached_size = mla.kv_lora_rank + mla.rope_dim;
  const auto with_rope = [&](Value y) { return ops.rope(y, {mla.rope, mla.rope_dim}); };

  // Down-project, and cache [latent, RoPE key] as one KV head that serves as both keys and values.
  Value queries = linear(layer, "attn_q_a", x, {model.settings().size("attention.q_lora_rank")});
  const Value latent = linear(layer, "attn_kv_a_mqa", x, {mla.kv_lora_rank, 0, cached_size});
  const Value rope_key = linear(layer, "attn_kv_a_mqa", x, {mla.rope_dim, mla.kv_lora_rank, cached_size});
  const Value cached = ops.join({rms_norm(layer, "attn_kv_a_norm", latent, {}, kLatentEpsilon), with_rope(rope_key)});
  const AttentionOptions options{.heads = {mla.head_count, 1, cached_size}, .scale = 1 / std::sqrt(mla.key_size)};
  const KvCacheId kv_cache = write_kv(layer, cached, cached, options);

  // Up-project the queries, and take each head's part without RoPE into the latent space: [head][cached_size].
  queries = rms_norm(layer, "attn_q_a_norm", queries, {}, kLatentEpsilon);
  queries = linear(layer, "attn_q_b", queries, {mla.head_count * mla.key_size});
  std::vector<Value> parts;
  for (size_t head = 0; head < mla.head_count; ++head) {
    const RowSlice rows = rows_of_head(mla, head, 0, nope_dim);
    parts.push_back(ops.linear(ops.slice(queries, {head * mla.key_size, nope_dim, queries.width}),
                               {model.transposed_projection(layer, "attn_kv_b", mla.kv_lora_rank, rows)}));
  }
  queries = ops.join({ops.join(parts), with_rope(ops.slice(queries, {nope_dim, mla.rope_dim, mla.key_size}))},
                     mla.head_count);

  // Each head's output is a weighted sum of latents, which its value matrix then up-projects.
  const Value attended = attend(layer, queries, kv_cache, options);
  for (size_t head = 0; head < mla.head_count; ++head) {
    parts[head] =
        linear(layer, "attn_kv_b", ops.slice(attended, {head * cached_size, mla.kv_lora_rank, attended.width}),
               rows_of_head(mla, head, nope_dim, mla.value_size));
  }
  return linear(layer, "attn_output", ops.join(parts), {x.width});
}

void describe_minicpm3(ModelBuilder& model) {
  const ModelSettings& settings = model.settings();
  const size_t width = settings.size("embedding_length");
  const Activation activation = read_activation(settings, Activation::silu);
  const MlaConfig mla = read_mla_config(model);
  const double residual_scale = settings.read_extension("depth_scale", 1.4) / std::sqrt(model.layers().size());

  Value x = model.embed_tokens(width) * settings.read_extension("embedding_scale", 12);
  for (const Scope layer : model.layers()) {
    x = x + latent_attention(layer, rms_norm(layer, "attn_norm", x), mla) * residual_scale;
    x = x + gated_mlp(layer, rms_norm(layer, "ffn_norm", x), activation) * residual_scale;
  }
  model.logits(rms_norm(model.top(), "output_norm", x) *
               (settings.read_extension("base_width", 256) / static_cast<double>(width)));
}

void translate_minicpm3(ModelSettings& settings) {
  if (settings.config().has("rope_parameters.mscale_all_dim")) {
    settings.refuse("rope_parameters.mscale_all_dim", "is not supported in this family");
  }
  const size_t rope_dim = settings.config_size("qk_rope_head_dim");
  settings.derive_size("rope.dimension_count", rope_dim);
  settings.derive_size("attention.key_length", settings.config_size("qk_nope_head_dim") + rope_dim);
  settings.derive_size("attention.head_count_kv", settings.size("attention.head_count"));
}

}  // namespace

Family minicpm3_family() {
  return with_decoder_aliases({.architecture = "minicpm3",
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
