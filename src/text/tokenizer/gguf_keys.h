// The tokenizer.ggml.* keys that samovar knows. Any other might change the tokens, so a file that has one is refused.
#pragma once

#include "formats/settings.h"

namespace samovar {

void refuse_unknown_tokenizer_keys(const Settings& metadata);

}  // namespace samovar
