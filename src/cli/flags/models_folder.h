// Finds the models under --models-dir, by their files' names, and those in the download cache.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace samovar::cli {

struct FoundModel {
  std::string name;
  std::filesystem::path path;
  std::optional<std::filesystem::path> projector;  // only for a model that has a subfolder to itself
};

// Each model is named by its path within `folder`; a subfolder's only GGUF model is named by the subfolder. Models in
// the layout of the Hugging Face cache get the names that -hf takes. This does not check whether they can run.
std::vector<FoundModel> models_in(const std::filesystem::path& folder);

// The downloaded models that are complete and of a supported family.
std::vector<FoundModel> downloaded_models();

}  // namespace samovar::cli
