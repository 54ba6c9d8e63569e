#include "text/tokenizer/pre_tokenizer_detection.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/tokenizer/gguf_conventions.h"

namespace samovar {
namespace {

// Identifies a well-known vocabulary by the spelling of one token at a fixed id.
struct VocabularySignature {
  size_t id;
  std::string_view spelling;
  std::string_view preset;
};

constexpr auto kSignatures = std::to_array<VocabularySignature>({
    {128000, "<|begin_of_text|>", "llama-bpe"},
    {151643, "<|endoftext|>", "qwen2"},
    {200002, "<|return|>", "gpt-4o"},
    {999, "<SPECIAL_999>", "tekken"},
    {3, "<repo_name>", "smollm"},
    {50255, "Ġgazed", "gpt-2"},
});

// Decodes the token that a byte-level merge produces, if it is printable ASCII. Other tokens are skipped, because they
// may end in the middle of a character.
std::optional<std::string> ascii_text_of_merge(std::string_view merge) {
  constexpr std::string_view kSpelledSpace = "Ġ";
  std::string text;
  while (!merge.empty()) {
    const bool is_space = merge.starts_with(kSpelledSpace);
    if (!is_space && (merge.front() < ' ' || merge.front() > '~')) return {};
    if (merge.front() != ' ') text += is_space ? ' ' : merge.front();
    merge.remove_prefix(is_space ? kSpelledSpace.size() : 1);
  }
  return text;
}

}  // namespace

bool has_pre_tokenizer_name(const Settings& metadata) {
  const std::string name = metadata.text(gguf_tokenizer_key("pre")).value_or("");
  return !name.empty() && name != "default";
}

const PreTokenizerPreset* detect_preset(const Settings& metadata) {
  const Settings::Texts* tokens = metadata.texts(gguf_tokenizer_key("tokens"));
  for (const VocabularySignature& signature : kSignatures) {
    if (tokens != nullptr && signature.id < tokens->size() && (*tokens)[signature.id] == signature.spelling)
      return find_preset(signature.preset);
  }
  return nullptr;
}

// BPE training merges only within words. So if the default pre-tokenizer would split a merged token in two, the
// vocabulary was trained with another one.
std::optional<std::string> default_pre_tokenizer_error(const Settings& metadata) {
  if (metadata.text(gguf_tokenizer_key("model")) != "gpt2" || has_pre_tokenizer_name(metadata)) return {};
  const Settings::Texts* merges = metadata.texts(gguf_tokenizer_key("merges"));
  if (merges == nullptr || detect_preset(metadata) != nullptr) return {};
  const PreTokenizer splitter = find_preset("default")->pre_tokenizer();
  for (const std::string& merge : *merges) {
    const std::string text = ascii_text_of_merge(merge).value_or("");
    size_t words = 0;
    splitter.for_each_word(text, true, [&](std::string_view /*word*/) { ++words; });
    if (words < 2) continue;
    return fmt::format("{} does not name its pre-tokenizer, and the default one could never give its token '{:.40}'.",
                       metadata.source(), text);
  }
  return {};
}

}  // namespace samovar
