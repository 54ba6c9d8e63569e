#include "text/tokenizer/unnamed_pipeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/tokenizer/gguf_conventions.h"

namespace samovar {
namespace {

// A token whose id gives a vocabulary away.
struct Landmark {
  size_t id;
  std::string_view spelling;
  std::string_view pipeline;
};

constexpr auto kLandmarks = std::to_array<Landmark>({
    {128000, "<|begin_of_text|>", "llama-bpe"},
    {151643, "<|endoftext|>", "qwen2"},
    {200002, "<|return|>", "gpt-4o"},
    {999, "<SPECIAL_999>", "tekken"},
    {3, "<repo_name>", "smollm"},
    {50255, "Ġgazed", "gpt-2"},
});

// The text of the token that a merge makes, if that is printable ASCII. Others may end within a character.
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

bool names_pipeline(const Settings& metadata) {
  const std::string name = metadata.text(gguf_tokenizer_key("pre")).value_or("");
  return !name.empty() && name != "default";
}

const NamedPipeline* recognize_pipeline(const Settings& metadata) {
  const Settings::Texts* tokens = metadata.texts(gguf_tokenizer_key("tokens"));
  for (const Landmark& landmark : kLandmarks) {
    if (tokens != nullptr && landmark.id < tokens->size() && (*tokens)[landmark.id] == landmark.spelling)
      return find_named_pipeline(landmark.pipeline);
  }
  return nullptr;
}

// Training merges only within words. So a merged token that the default would cut in two cannot have come from it.
std::optional<std::string> objection_to_default_pipeline(const Settings& metadata) {
  if (metadata.text(gguf_tokenizer_key("model")) != "gpt2" || names_pipeline(metadata)) return {};
  const Settings::Texts* merges = metadata.texts(gguf_tokenizer_key("merges"));
  if (merges == nullptr || recognize_pipeline(metadata) != nullptr) return {};
  const PreTokenizer splitter = find_named_pipeline("default")->pre_tokenizer();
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
