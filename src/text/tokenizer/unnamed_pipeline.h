// Old GGUF files name no pre-tokenizer, and Ollama writes "default" for each that it does not know. Such a file gets
// the pipeline of a well-known vocabulary if it has one, and otherwise llama.cpp's default.
#pragma once

#include <optional>
#include <string>

#include "formats/settings.h"
#include "text/tokenizer/named_pipelines.h"

namespace samovar {

bool names_pipeline(const Settings& metadata);

// Null unless the vocabulary is well known.
const NamedPipeline* recognize_pipeline(const Settings& metadata);

// If the file would get the default although its vocabulary was trained with another pipeline, a sentence that says so.
std::optional<std::string> objection_to_default_pipeline(const Settings& metadata);

}  // namespace samovar
