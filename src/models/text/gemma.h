// What Gemma 3 and Gemma 4 share.
#pragma once

#include "models/blocks/decoder.h"

namespace samovar {

constexpr size_t kGemmaWindowPeriod = 6;  // five sliding-window layers, then one with full attention

// Refuses the settings that samovar does not implement. Then embeds the tokens, scaled by sqrt(hidden size). The
// rows of pictures are not scaled.
Value gemma_embedding(ModelBuilder& model);

// The final norm and the LM head, with logit soft-capping if the model has it.
void gemma_lm_head(ModelBuilder& model, Value x);

Family with_gemma_aliases(Family family);

}  // namespace samovar
