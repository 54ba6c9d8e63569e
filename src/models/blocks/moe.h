// Mixture of experts (MoE): a router scores the experts, each token goes through the top k, and their outputs are
// summed with the router's gate weights.
#pragma once

#include "models/blocks/basic.h"

namespace samovar {

struct ExpertOptions {
  Activation activation;
  float limit = 1;                           // the clamp of an activation that has one
  bool is_gated = true;                      // each expert is a gated MLP, such as SwiGLU
  ops::Router router{.renormalizes = true};  // top-k is filled in from the setting expert_used_count
};

// The router's matmul, ffn_gate_inp: one logit for each expert.
Value router_logits(Scope layer, Value x);

// The routed experts, selected by `logits`. Their weights are ffn_up_exps, ffn_down_exps and, if gated, ffn_gate_exps.
Value mixture_of_experts(Scope layer, Value x, Value logits, const ExpertOptions& options);

// The shared expert, which every token goes through: ffn_up_shexp, ffn_down_shexp and, if gated, ffn_gate_shexp.
Value shared_expert(Scope layer, Value x, const ExpertOptions& options);

}  // namespace samovar
