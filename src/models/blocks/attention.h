// Attention layers, and the steps from which a family can make its own.
#pragma once

#include <optional>

#include "models/blocks/basic.h"

namespace samovar {

struct Heads {
  size_t count;
  size_t kv_count;
  size_t size;

  // `suffix` ends the keys of the head size.
  static Heads read(Scope layer, std::string_view suffix = "");
};

struct AttentionOptions {
  Heads heads;
  std::optional<RopeId> rope;
  std::optional<RopeId> query_rope = rope;
  bool qk_norm = false;
  std::optional<size_t> window;
  std::optional<double> scale;  // of scores; by default 1 / sqrt(head size)
  bool has_sinks = false;
  bool is_causal = true;
};

// attn_q, attn_k and attn_v; then attn_output.
Value self_attention(Scope layer, Value x, const AttentionOptions& options);

// Beside each head's query, attn_q gives a gate for that head's result.
Value gated_self_attention(Scope layer, Value x, const AttentionOptions& options);

// Writes to a new store, with the FP8 scales that the checkpoint has for it.
KvCacheId write_kv(Scope layer, Value keys, Value values, const AttentionOptions& options);

// Without the output matrix.
Value attend(Scope layer, Value queries, KvCacheId kv_cache, const AttentionOptions& options);

}  // namespace samovar
