// A model's table of rotary frequencies: plain, linearly scaled, Llama 3's or YaRN. Any other scaling is refused.
#pragma once

#include <vector>

#include "models/model_builder.h"

namespace samovar {

RopeTable read_rope_table(ModelBuilder& model, size_t head_size);

// Where config.json keeps what read_rope_table reads.
std::vector<Alias> rope_aliases();

}  // namespace samovar
