// Finds the tokenizer.ggml.* keys that samovar does not know. Such a key might change tokenization, so callers refuse
// the file unless told to ignore unknown settings.
#pragma once

#include <string>
#include <vector>

#include "formats/settings.h"

namespace samovar {

std::vector<std::string> unknown_tokenizer_keys(const Settings& metadata);

}  // namespace samovar
