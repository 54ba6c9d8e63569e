// Builds a model's RoPE (rotary position embedding) frequencies from its settings and the user's overrides. The scaling
// may be none, linear, proportional, Llama 3's, YaRN or LongRoPE. Any other is refused.
#pragma once

#include <vector>

#include "models/model_builder.h"

namespace samovar {

RopeTable read_rope_table(ModelBuilder& model, size_t head_size);

// The table for Gemma's sliding-window layers, which has its own base and is never scaled.
RopeTable read_sliding_window_rope_table(ModelBuilder& model, size_t head_size);

// M-RoPE divides the pairs among time, line and column. This states config.json's shares as GGUF does.
void translate_mrope_sections(ModelSettings& settings);

// The config.json keys of the RoPE settings.
std::vector<SettingAlias> rope_aliases();

}  // namespace samovar
