// A model's table of rotary frequencies: plain, linearly scaled, proportional, Llama 3's, YaRN or LongRoPE. Any other
// scaling is refused.
#pragma once

#include <vector>

#include "models/model_builder.h"

namespace samovar {

RopeTable read_rope_table(ModelBuilder& model, size_t head_size);

// The table of Gemma's window layers, which is never scaled.
RopeTable read_window_rope_table(ModelBuilder& model, size_t head_size);

// Where config.json keeps what these read.
std::vector<SettingAlias> rope_aliases();

}  // namespace samovar
