// The models (variants) that a repository offers, and which of them a name selects. Uses only the file listing.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/listing.h"
#include "hub/model_name.h"

namespace samovar::hub {

constexpr std::string_view kDefaultQuant = "Q4_K_M";
constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

// One GGUF model, whether sharded or not, or the safetensors model in the repository's root.
struct Variant {
  std::string entry;                    // the first GGUF file, model.safetensors, or the index of its shards
  std::string quant;                    // "Q4_K_M", "UD-Q2_K_XL", "safetensors"; empty if the path names none
  std::string tag;                      // the text after the colon that selects only this variant
  std::vector<std::string> side_files;  // config, tokenizer and processor files; only for safetensors

  bool is_gguf() const { return quant != kSafetensors; }
};

// Whether `quant` is empty or "latest".
bool asks_for_default(std::string_view quant);

// Whether the name alone shows that a GGUF file is an add-on to a model: a multimodal projector or a draft head.
bool is_companion_file(std::string_view path);

// Whether a folder's name, such as "MTP", says that it holds draft heads.
bool is_draft_folder(std::string_view name);

// Whether, going by its name, a file can be a GGUF model or a shard of one.
bool is_model_file(std::string_view path);

// A chat template for a special use, such as tools.
bool is_additional_template(std::string_view path);

// The settings of a safetensors model's image processor.
bool is_processor_settings(std::string_view path);

// A GGUF file with a vision tower and its projector.
bool is_projector_file(std::string_view path);

// Leaves out companion files and importance matrices, which are GGUF files but not models.
std::vector<Variant> variants_in(const Listing& listing);

// The variants that `quant` matches exactly, by path, quant, file name or folder. An empty `quant`, or "latest", means
// Q4_K_M, or else safetensors. Safe to use when `variants` is only a subset of the repository's.
std::vector<Variant> exact_matches(const std::vector<Variant>& variants, std::string_view quant);

// The exact matches, or else the closest ones: UD-Q4_K_M for Q4_K_M, or a file name that ends in `quant`, such as
// i1-Q4_K_M. For the default quant, the last fallbacks are the only model and Q8_0.
std::vector<Variant> best_matches(const std::vector<Variant>& variants, std::string_view quant);

// Whether `variants` is exactly one model, which may be published both as a single file and in shards.
bool are_one_model(const std::vector<Variant>& variants);

// Throws unless the name selects exactly one model.
Variant choose_variant(const std::vector<Variant>& variants, const ModelName& name);

// The mtp-*.gguf file that suits the model which `quant` selects: the one nearest to its folder, and then to its quant.
// Empty if the repository has none.
std::optional<Variant> prediction_file_in(const Listing& listing, std::string_view quant);

// The projector that suits a GGUF model, as llama.cpp chooses it: of those in the model's folder or above it, the one
// nearest to that folder, then the one whose quant is nearest in bits, and then the first by name.
std::optional<Variant> projector_in(const Listing& listing, const Variant& model);

// "Q4_K_M, Q8_0", for messages.
std::string list_tags(const std::vector<Variant>& variants);

}  // namespace samovar::hub
