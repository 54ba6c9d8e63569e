// Many of Ollama's files are ordinary GGUF files. Those of its own converter only look like them: they name keys and
// tensors differently, and leave out what Ollama's engine assumes, such as RoPE's scaling and the chat template.
#pragma once

#include "formats/checkpoint.h"

namespace samovar {

// Throws if the GGUF file is of the second kind. Skipping what is odd in it would give wrong results.
void refuse_ollama_form(const Checkpoint& checkpoint);

}  // namespace samovar
