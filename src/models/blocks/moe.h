// Mixtures of experts: a router scores the experts, and each token goes through the best few.
#pragma once

#include "models/blocks/basic.h"

namespace samovar {

struct ExpertOptions {
  Activation activation;
  float limit = 1;  // for an activation that has one
  bool is_gated = true;
  ops::Router router{.renormalizes = true};  // how many are active comes from the settings
};

// ffn_gate_inp.
Value route(Scope layer, Value x);

// ffn_up_exps and ffn_down_exps; gated experts have ffn_gate_exps too.
Value mixture_of_experts(Scope layer, Value x, Value scores, const ExpertOptions& options);

// The expert that every token goes through: ffn_up_shexp and so on.
Value shared_expert(Scope layer, Value x, const ExpertOptions& options);

}  // namespace samovar
