// What Gemma 3 and Gemma 4 share.
#pragma once

#include "models/blocks/decoder.h"

namespace samovar {

constexpr size_t kGemmaWindowPeriod = 6;

// Refuses the settings that samovar does not implement, and embeds the tokens.
Value begin_gemma(ModelBuilder& model);
void end_gemma(ModelBuilder& model, Value x);

Family with_gemma_names(Family family);

}  // namespace samovar
