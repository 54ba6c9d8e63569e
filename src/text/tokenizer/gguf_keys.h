// The tokenizer.ggml.* keys that samovar knows. Any other might change the tokens.
#pragma once

#include <string>
#include <vector>

#include "formats/settings.h"

namespace samovar {

std::vector<std::string> unknown_tokenizer_keys(const Settings& metadata);

}  // namespace samovar
