// The models that a repository offers, and which of them a name means. Decided from the listing alone.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hub/listing.h"
#include "hub/model_name.h"

namespace samovar::hub {

constexpr std::string_view kDefaultQuant = "Q4_K_M";
constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

// One GGUF model, split or not, or the safetensors model at the repository's top.
struct Variant {
  std::string entry;                    // the first GGUF file, model.safetensors, or the index of its shards
  std::string quant;                    // "Q4_K_M", "UD-Q2_K_XL", "safetensors"; empty if the path names none
  std::string tag;                      // what picks this variant alone, after the colon
  std::vector<std::string> side_files;  // settings and tokenizer, beside safetensors

  bool is_gguf() const { return quant != kSafetensors; }
};

// Whether `quant` is empty or "latest".
bool asks_for_default(std::string_view quant);

// Whether its name alone says that a GGUF file only serves a model, as a multimodal projector or a draft head does.
bool is_companion_file(std::string_view path);

// Whether a folder's name, such as "MTP", says that it holds draft heads.
bool is_draft_folder(std::string_view name);

// Whether its name allows a file to be a GGUF model, or a shard of one.
bool is_model_file(std::string_view path);

// A chat template for a special use, such as tools.
bool is_additional_template(std::string_view path);

// Companion files and importance matrices are GGUF files too, but no models.
std::vector<Variant> variants_in(const Listing& listing);

// Those that `quant` names outright, by path, quant, file name or folder. An empty one, or "latest", means Q4_K_M, or
// failing that safetensors. This is safe where `variants` are only some of a repository's.
std::vector<Variant> variants_named(const std::vector<Variant>& variants, std::string_view quant);

// The same, or failing that the nearest: UD-Q4_K_M for Q4_K_M; a name that ends as `quant` does, such as i1-Q4_K_M; and
// for the default Q8_0, or else the only model.
std::vector<Variant> variants_meant(const std::vector<Variant>& variants, std::string_view quant);

// Whether there is just one, or one that is published both whole and split.
bool are_one_model(const std::vector<Variant>& variants);

// Throws unless the name means exactly one model.
Variant choose_variant(const std::vector<Variant>& variants, const ModelName& name);

// "Q4_K_M, Q8_0", for messages.
std::string list_tags(const std::vector<Variant>& variants);

}  // namespace samovar::hub
