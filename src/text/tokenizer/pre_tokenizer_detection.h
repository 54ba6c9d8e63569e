// Chooses a pre-tokenizer for a GGUF file that names none. Old files lack tokenizer.ggml.pre, and Ollama writes
// "default" for any pre-tokenizer that it does not know. A well-known vocabulary gets its own preset, and any other
// gets llama.cpp's default.
#pragma once

#include <optional>
#include <string>

#include "formats/settings.h"
#include "text/tokenizer/pre_tokenizer_presets.h"

namespace samovar {

// Whether tokenizer.ggml.pre is present, and is neither empty nor "default".
bool has_pre_tokenizer_name(const Settings& metadata);

// Returns the preset of a well-known vocabulary, or null.
const PreTokenizerPreset* detect_preset(const Settings& metadata);

// Returns an error message if the file would get the default preset although its merges show that it was trained with
// another.
std::optional<std::string> default_pre_tokenizer_error(const Settings& metadata);

}  // namespace samovar
