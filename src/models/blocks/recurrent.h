// Layers that keep a state of fixed size for each sequence, and nothing for each token.
#pragma once

#include "models/blocks/basic.h"

namespace samovar {

Value gated_delta_net(Scope layer, Value x);
Value mamba2(Scope layer, Value x);

}  // namespace samovar
