// Self-attention: multi-head (MHA), grouped-query (GQA) and multi-query (MQA), with optional RoPE, QK-norm, sliding
// window and attention sinks. A family with another kind, such as MLA, builds it from write_kv() and attend().
#pragma once

#include <optional>

#include "models/blocks/basic.h"

namespace samovar {

struct Heads {
  size_t count;     // query heads
  size_t kv_count;  // key and value heads; with GQA, a divisor of `count`
  size_t size;      // head_dim

  // `suffix` is appended to the keys of the head size, such as "_swa" for sliding-window layers.
  static Heads read(Scope layer, std::string_view suffix = "");
};

struct AttentionOptions {
  Heads heads;
  std::optional<RopeId> rope;               // empty for no positional encoding
  std::optional<RopeId> query_rope = rope;  // differs from `rope` if queries are scaled by position
  bool qk_norm = false;                     // RMSNorm of each query and key head, before RoPE
  std::optional<size_t> window;             // the sliding window, in tokens; empty for full attention
  std::optional<double> scale;              // multiplies the scores; by default 1 / sqrt(head size)
  bool has_sinks = false;                   // attention sinks: a learned logit for each head joins the softmax
  bool is_causal = true;
  bool sees_whole_span = false;  // the rows of a picture see each other
};

// A whole attention block: the projections attn_q, attn_k and attn_v, the KV write, attention, and attn_output.
Value self_attention(Scope layer, Value x, const AttentionOptions& options);

// Gated attention: attn_q outputs a gate after each head's query, and the head's result is multiplied by its sigmoid.
Value gated_self_attention(Scope layer, Value x, const AttentionOptions& options);

// Adds a KV cache for this layer, with the checkpoint's FP8 scales if it has any, and writes the keys and values to it.
// If `keys` and `values` are the same value, as MLA's latent is, the cache holds it once.
KvCacheId write_kv(Scope layer, Value keys, Value values, const AttentionOptions& options);

// Attention of `queries` over a KV cache, which may be an earlier layer's. The output projection is not included.
Value attend(Scope layer, Value queries, KvCacheId kv_cache, const AttentionOptions& options);

}  // namespace samovar
