// Recognizes the GGUF files that Ollama's own converter writes. Many of Ollama's files are ordinary GGUF files, but
// these name keys and tensors differently, and omit what Ollama's engine assumes, such as RoPE scaling and the chat
// template.
#pragma once

#include "formats/checkpoint.h"

namespace samovar {

// Throws if Ollama's converter wrote the file. Ignoring its unknown keys and tensors would give wrong results.
void refuse_ollama_form(const Checkpoint& checkpoint);

}  // namespace samovar
