// The parts that families are wired from. Each names the weights that it uses, within its scope.
#pragma once

#include <optional>
#include <string_view>

#include "models/model_builder.h"

namespace samovar {

struct Heads {
  size_t count;
  size_t kv_count;
  size_t size;

  static Heads read(const ModelSettings& settings);
};

struct AttentionOptions {
  Heads heads;
  RopeId rope;
  bool qk_norm = false;
  std::optional<size_t> window;
};

Value rms_norm(Scope scope, std::string_view name, Value x);
Value layer_norm(Scope scope, std::string_view name, Value x);

// attn_q, attn_k, attn_v and attn_output, with rotary positions.
Value self_attention(Scope layer, Value x, const AttentionOptions& options);

// attn_qkv and attn_output, for models whose positions are in the embedding.
Value fused_self_attention(Scope layer, Value x, const Heads& heads);

// ffn_up and ffn_down; the gated one has ffn_gate too.
Value mlp(Scope layer, Value x, size_t hidden_width, Activation activation);
Value gated_mlp(Scope layer, Value x, size_t hidden_width, Activation activation);

// A router, ffn_gate_inp, and gated experts: ffn_gate_exps, ffn_up_exps and ffn_down_exps.
Value mixture_of_experts(Scope layer, Value x, Activation activation);

// The activation that config.json names under `key`.
Activation read_activation(const ModelSettings& settings, std::string_view key, Activation usual);

}  // namespace samovar
