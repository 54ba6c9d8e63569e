// Converts a Hugging Face folder's tokenizer to the tokenizer.ggml.* keys of a GGUF file. GGUF can express only a few
// fixed pipelines. A tokenizer that matches none is refused. One that differs only on rare texts is converted, with a
// warning that names the difference.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/settings.h"

namespace samovar {

// What the export needs to know about the model that the tokenizer belongs to.
struct GgufExportOptions {
  std::string architecture;                           // some families have GGUF conventions of their own
  size_t token_count = 0;                             // the embedding's rows; GGUF needs a token for each
  std::map<std::string, std::string> special_tokens;  // by role, such as "pad_token"
};

Settings export_gguf_tokenizer(const std::filesystem::path& folder, const GgufExportOptions& use);

}  // namespace samovar
