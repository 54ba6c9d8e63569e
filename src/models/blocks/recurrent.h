// Recurrent layers (linear attention and state-space models). Each keeps a state of fixed size for each sequence
// instead of a KV cache. ops::Recur in plan/plan.h has their update rules.
#pragma once

#include "models/blocks/basic.h"

namespace samovar {

// Gated DeltaNet, the linear attention of Qwen3.5.
Value gated_delta_net(Scope layer, Value x);

// The Mamba-2 mixer, as in Nemotron-H.
Value mamba2(Scope layer, Value x);

}  // namespace samovar
