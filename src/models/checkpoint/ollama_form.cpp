#include "models/checkpoint/ollama_form.h"

#include <algorithm>
#include <array>

#include "base/remedy.h"

namespace samovar {
namespace {

constexpr std::array<std::string_view, 2> kOllamaArchitectures{"gptoss", "nemotron_h_omni"};

// Keys that only Ollama's converter writes, without the architecture's prefix. Keys under vision. and mm. prove
// nothing, since Google's own Gemma 3 files have them too.
constexpr std::array<std::string_view, 8> kOllamaKeys{
    "rope.global.freq_base", "rope.local.freq_base",   "rope.scaling.beta_fast", "rope.scaling.mscale_all_dim",
    "rope.scaling_beta",     "rope.mrope_interleaved", "ssm.v_head_reordered",   "image_token_id"};

// Tensors of the vision and audio encoders, which llama.cpp keeps in a separate (mmproj) file.
constexpr std::array<std::string_view, 4> kEncoderPrefixes{"v.", "a.", "mm.", "model.vision_tower."};
constexpr std::array<std::string_view, 3> kOllamaTensorEndings{".ssm_dt", ".ffn_latent_in.weight", ".per_expert_scale"};

// Null if the key is missing or of another type, where the getters of Settings would throw.
template <class List>
const List* list_at(const Settings& metadata, std::string_view key) {
  const auto entry = metadata.values().find(key);
  return entry != metadata.values().end() ? std::get_if<List>(&entry->second) : nullptr;
}

std::optional<std::string> evidence_in_keys(const Settings& metadata, const std::string& architecture) {
  const auto key_of = [&](std::string_view name) { return fmt::format("{}.{}", architecture, name); };
  if (std::ranges::count(kOllamaArchitectures, architecture) > 0) return "the architecture " + architecture;
  for (const std::string_view name : kOllamaKeys) {
    if (metadata.has(key_of(name))) return "the key " + key_of(name);
  }
  if (architecture == "gemma3" && !metadata.has(key_of("rope.freq_base"))) return "no key " + key_of("rope.freq_base");
  const std::string charsmap = "tokenizer.ggml.precompiled_charsmap";
  if (list_at<Settings::Texts>(metadata, charsmap) != nullptr) return "text for " + charsmap;
  const std::string kv_heads = key_of("attention.head_count_kv");
  const auto* counts = list_at<Settings::Integers>(metadata, kv_heads);
  if (architecture.starts_with("qwen35") && counts != nullptr && std::ranges::count(*counts, 0) > 0)
    return "a list for " + kv_heads;
  return {};
}

std::optional<std::string> evidence_in_tensors(const Checkpoint& checkpoint) {
  for (const auto& entry : checkpoint.tensors()) {
    const std::string& name = entry.first;
    if (std::ranges::any_of(kEncoderPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); }) ||
        std::ranges::any_of(kOllamaTensorEndings, [&](std::string_view ending) { return name.ends_with(ending); })) {
      return "the tensor " + name;
    }
  }
  return {};
}

}  // namespace

void refuse_ollama_form(const Checkpoint& checkpoint) {
  const Settings& metadata = checkpoint.settings();
  const std::string architecture = metadata.text("general.architecture").value_or("");
  if (architecture == "clip") return;  // llama.cpp's mmproj file, which holds only encoders
  std::optional<std::string> evidence = evidence_in_keys(metadata, architecture);
  if (!evidence) evidence = evidence_in_tensors(checkpoint);
  if (!evidence) return;
  fail(
      "{} is in Ollama's own form of GGUF (it has {:.100}), which samovar cannot run. Use the model's GGUF file from "
      "Hugging Face{}.",
      metadata.source(), *evidence, remedy(", with -hf OWNER/REPO", ""));
}

}  // namespace samovar
