// A Hugging Face folder's tokenizer as the tokenizer.ggml.* keys of a GGUF file. GGUF knows only a few fixed pipelines.
// A tokenizer that is none of them is refused; one that differs on rare texts only gets a warning that says which.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/settings.h"

namespace samovar {

struct TokenizerUse {
  std::string architecture;                           // some families' files follow conventions of their own
  size_t token_count = 0;                             // the model's; GGUF needs a token for each row of the embedding
  std::map<std::string, std::string> special_tokens;  // from "pad_token" and so on to their texts
};

Settings export_gguf_tokenizer(const std::filesystem::path& folder, const TokenizerUse& use);

}  // namespace samovar
