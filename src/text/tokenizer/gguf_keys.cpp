#include "text/tokenizer/gguf_keys.h"

#include <algorithm>
#include <array>

#include "text/tokenizer/gguf_conventions.h"

namespace samovar {
namespace {

constexpr auto kKeysInEffect = std::to_array<std::string_view>(
    {"model", "pre", "tokens", "token_type", "scores", "merges", "add_bos_token", "add_eos_token", "add_sep_token",
     "add_space_prefix", "remove_extra_whitespaces", "precompiled_charsmap", "metaspace.prepend_scheme",
     "normalizer.nfc", "normalizer.nfkc", "normalizer.lowercase", "normalizer.strip_accents", "suppress_tokens"});

// Keys that are safe to ignore.
constexpr auto kHarmlessKeys = std::to_array<std::string_view>({
    "token_type_count",  // repeats the size of the model's token type embedding
    "added_tokens",      // these are also listed in "tokens"
    "clean_spaces",      // tidies decoded text; samovar returns the model's bytes unchanged
    // Ollama writes an add_*_token flag for every special token. Neither Ollama nor llama.cpp acts on these five.
    "add_unknown_token",
    "add_padding_token",
    "add_mask_token",
    "add_cls_token",
    "add_seperator_token",
});

bool is_known_key(std::string_view name) {
  const bool gives_a_token_a_role = name.ends_with("_token_id") || name.ends_with("_token_ids");
  return gives_a_token_a_role || std::ranges::count(kKeysInEffect, name) + std::ranges::count(kHarmlessKeys, name) > 0;
}

}  // namespace

std::vector<std::string> unknown_tokenizer_keys(const Settings& metadata) {
  const std::string prefix = gguf_tokenizer_key("");
  std::vector<std::string> keys;
  for (const auto& [key, value] : metadata.values()) {
    if (key.starts_with(prefix) && !is_known_key(key.substr(prefix.size()))) keys.push_back(key);
  }
  return keys;
}

}  // namespace samovar
