#include "models/checkpoint/tensor_finder.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "models/checkpoint/model_settings.h"

namespace samovar {
namespace {

// Buffers that old checkpoints store, and that transformers recomputes. They are ignored.
constexpr std::array<std::string_view, 4> kDerivedTensors{".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias",
                                                          ".position_ids"};

// Prefixes to try when the token embedding is not under the family's own, as in a multimodal checkpoint.
constexpr std::array<std::string_view, 7> kOtherModelPrefixes{
    "",          "model.text_model.",       "model.language_model.", "language_model.model.", "language_model.",
    "backbone.", "language_model.backbone."};

constexpr std::string_view kLayerPrefix = "model.layers.#.";

std::string pattern_of(const TensorName& name) { return fmt::format("{}{}", name.layer ? "blk.#." : "", name.stem); }

std::string fill_indices(std::string pattern, const TensorName& name) {
  if (contains(pattern, "#")) pattern.replace(pattern.find('#'), 1, std::to_string(name.layer.value()));
  if (contains(pattern, "@")) pattern.replace(pattern.find('@'), 1, std::to_string(name.expert.value()));
  return pattern;
}

// An mmproj file has the layers of its vision tower under "v.blk.".
std::string gguf_stem(const TensorName& name, const Family& family) {
  return (family.is_tower() && name.layer ? "v." : "") + fill_indices(pattern_of(name), name);
}

std::string join_suffix(const std::string& stem, std::string_view suffix) {
  return suffix.empty() ? stem : fmt::format("{}.{}", stem, suffix);
}

bool is_mtp_tensor(std::string_view name, size_t layer_count, size_t mtp_layers) {
  for (size_t layer = layer_count; layer < layer_count + mtp_layers; ++layer) {
    if (name.starts_with(fmt::format("blk.{}.", layer))) return true;
  }
  return name.starts_with("mtp.") || contains(name, ".mtp.");
}

}  // namespace

std::string TensorName::in_gguf(const Family& family) const { return join_suffix(gguf_stem(*this, family), suffix); }

TensorFinder::TensorFinder(const Checkpoint& checkpoint, const Family& family, size_t layer_count)
    : checkpoint_(checkpoint), family_(family), layer_count_(layer_count), prefix_(family.base_model_prefix) {
  const TensorName embedding{.stem = family.is_tower() ? "v.patch_embd" : "token_embd", .suffix = "weight"};
  for (const std::string_view other : kOtherModelPrefixes) {
    if (has(embedding)) return;
    prefix_ = other;
  }
  if (!has(embedding)) prefix_ = family.base_model_prefix;
}

bool TensorFinder::has(const TensorName& name) const {
  const auto exists = [&](const FoundTensor& candidate) { return look_up(candidate.stem, name.suffix) != nullptr; };
  return std::ranges::any_of(candidates(name), exists);
}

std::optional<FoundTensor> TensorFinder::find(const TensorName& name) {
  for (FoundTensor& candidate : candidates(name)) {
    candidate.tensor = take(candidate.stem, name.suffix);
    if (candidate.tensor != nullptr) return std::move(candidate);
  }
  return {};
}

FoundTensor TensorFinder::require(const TensorName& name) {
  if (auto found = find(name)) return std::move(*found);
  const std::string& source = checkpoint_.settings().source();
  if (checkpoint_.tensors().empty()) fail("{} holds no weights. Only 'samovar tokenize' can use it.", source);
  const std::vector<FoundTensor> expected = candidates(name);
  fail("{} describes a model with the tensor {}, which is not there. The model is incomplete; download it again.",
       source, expected.empty() ? name.in_gguf(family_) : join_suffix(expected.front().stem, name.suffix));
}

const Tensor* TensorFinder::take(const std::string& stem, std::string_view suffix) {
  const Tensor* tensor = look_up(stem, suffix);
  if (tensor != nullptr) used_.insert(tensor);
  return tensor;
}

UnusedTensors TensorFinder::unused(size_t mtp_layers) const {
  const bool is_multimodal = !from_gguf() && !text_model_prefix(checkpoint_.settings()).empty();
  UnusedTensors unused;
  for (const auto& entry : checkpoint_.tensors()) {
    const Tensor& tensor = entry.second;
    const auto ends_name = [&](std::string_view ending) { return tensor.name.ends_with(ending); };
    if (used_.contains(&tensor) || std::ranges::any_of(kDerivedTensors, ends_name)) continue;
    if (family_.is_tower()) {
      if (!is_outside_tower(tensor.name)) unused.unknown.push_back(tensor.name);
    } else if (is_mtp_tensor(tensor.name, layer_count_, mtp_layers)) {
      unused.has_prediction_block = true;
    } else if (family_.is_encoder && !from_gguf() && tensor.name.starts_with("cls.")) {
      unused.notes.insert("The heads that the model was pre-trained with are skipped.");
    } else if (is_multimodal && !tensor.name.starts_with(prefix_) && !contains(tensor.name, "lm_head")) {
      (contains(tensor.name, "audio") ? unused.has_sound : unused.has_vision) = true;
    } else {
      unused.unknown.push_back(tensor.name);
    }
  }
  return unused;
}

// An mmproj file may also hold a tower for sound. A folder holds the text model too, and may keep the head with which
// SigLIP was pre-trained.
bool TensorFinder::is_outside_tower(std::string_view name) const {
  if (from_gguf()) return name.starts_with("a.") || name.starts_with("mm.a.");
  const auto holds_it = [&](std::string_view module) {
    return name.starts_with(fmt::format("{}{}.", prefix_, module));
  };
  return contains(name, ".head.") || std::ranges::none_of(family_.tower_modules, holds_it);
}

std::vector<FoundTensor> TensorFinder::candidates(const TensorName& name) const {
  if (from_gguf()) return {{nullptr, gguf_stem(name, family_), {}, name.expert.has_value()}};
  const std::string pattern = pattern_of(name);
  std::vector<FoundTensor> list;
  for (const TensorAlias& alias : family_.tensors) {
    if (alias.gguf != pattern) continue;
    std::string stem = alias.hugging_face;
    if (name.layer == layer_count_ && stem.starts_with(kLayerPrefix))
      stem.replace(0, kLayerPrefix.size(), "mtp.layers.0.");
    if (stem.starts_with("mtp.") && checkpoint_.find("model.mtp.fc.weight") != nullptr) {
      stem.insert(0, "model.");
    } else if (stem.starts_with(family_.base_model_prefix)) {
      stem.replace(0, family_.base_model_prefix.size(), prefix_);
    }
    list.push_back({nullptr, fill_indices(stem, name), alias.layout, name.expert && !contains(stem, "@")});
  }
  return list;
}

// PyTorch names a module's weight "stem.weight". A bare parameter is "stem", with "stem_bias" and so on beside it.
// The oldest BERT checkpoints call a norm's weight and bias gamma and beta.
const Tensor* TensorFinder::look_up(const std::string& stem, std::string_view suffix) const {
  const Tensor* tensor = checkpoint_.find(join_suffix(stem, suffix));
  if (tensor != nullptr || from_gguf()) return tensor;
  if (stem.ends_with(".LayerNorm")) return checkpoint_.find(join_suffix(stem, suffix == "weight" ? "gamma" : "beta"));
  if (suffix != "weight") return checkpoint_.find(fmt::format("{}_{}", stem, suffix));
  tensor = checkpoint_.find(stem);
  return tensor != nullptr ? tensor : checkpoint_.find(stem + "_blocks");
}

}  // namespace samovar
