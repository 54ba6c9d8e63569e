// The models under --models-dir, found by their files' names. Whether they can run is not judged here.
#pragma once

#include <filesystem>
#include <vector>

#include "server/service/model_pool.h"

namespace samovar::cli {

// Each is named by its path within `folder`, and a subfolder with one GGUF model lends that its name. Those in the
// layout of the Hugging Face cache have the names that -hf takes.
std::vector<server::OfferedModel> models_in(const std::filesystem::path& folder);

}  // namespace samovar::cli
