// The models under --models-dir, found by their files' names, and the downloaded ones.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace samovar::cli {

struct FoundModel {
  std::string name;
  std::filesystem::path path;
};

// Each is named by its path within `folder`, and a subfolder with one GGUF model lends that its name. Those in the
// layout of the Hugging Face cache have the names that -hf takes. Whether they can run is not judged here.
std::vector<FoundModel> models_in(const std::filesystem::path& folder);

// Those that `samovar list` shows as complete.
std::vector<FoundModel> downloaded_models();

}  // namespace samovar::cli
