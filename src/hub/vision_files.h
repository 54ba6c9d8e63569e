// Finds and downloads what a model needs to see pictures, beyond its own files. For a GGUF model that is a projector
// (mmproj*.gguf). For a safetensors model it is the image processor's settings, which older downloads lack.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace samovar {

// The projector that was downloaded with the GGUF file `model`, by samovar, llama.cpp or LM Studio. Never uses the
// network. Empty for a file anywhere else, since a projector that lies beside it may be another model's.
std::optional<std::filesystem::path> find_projector_of(const std::filesystem::path& model);

// The best projector in the folder of `model`, for a caller who knows that the folder holds no other model.
std::optional<std::filesystem::path> find_projector_beside(const std::filesystem::path& model);

// `model` is what find_or_download_model() gave. Downloads what the stored listing of its commit shows it to lack, and
// otherwise uses no network. A failure is only a warning, since the model still works on text.
void download_missing_vision_files(const std::filesystem::path& model);

// `model` is what pull_model() gave for `name`. Verifies or downloads its projector, if the repository has one.
void pull_projector(std::string_view name, const std::filesystem::path& model);

}  // namespace samovar
