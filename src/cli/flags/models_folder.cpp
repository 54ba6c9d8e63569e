#include "cli/flags/models_folder.h"

#include <algorithm>

#include "base/error.h"
#include "base/private_files.h"
#include "hub/hub.h"
#include "hub/variants.h"
#include "hub/vision_files.h"
#include "models/families.h"

namespace samovar::cli {
namespace {

// Deep enough for LM Studio's PUBLISHER/REPOSITORY, and a subfolder for a quant's shards.
constexpr int kDeepestFolder = 3;

// Whether this is a model's only or first GGUF file: not a later shard, a projector, a draft head or an importance
// matrix.
bool begins_gguf_model(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  return hub::is_model_file(name) && gguf_shard_names(name).front() == name;
}

std::vector<std::filesystem::path> visible_paths_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths = paths_in(folder);
  std::erase_if(paths, [](const auto& path) { return path.filename().string().starts_with('.'); });
  std::ranges::sort(paths);
  return paths;
}

// A config.json alone says little: GGUF repositories and pooling modules have one too.
bool holds_unconverted_model(const std::vector<std::filesystem::path>& paths) {
  const auto is_config = [](const auto& path) { return path.filename() == "config.json"; };
  const auto is_weights = [](const auto& path) {
    return path.extension() == ".safetensors" || path.extension() == ".bin";
  };
  return std::ranges::any_of(paths, is_config) && std::ranges::any_of(paths, is_weights);
}

bool is_cached_repository(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.filename().string().starts_with("models--") && exists(path / "snapshots", ignored);
}

void add_ready(std::vector<FoundModel>& models, const std::vector<CachedModel>& cached) {
  for (const CachedModel& model : cached) {
    if (model.state == CachedModel::State::ready) models.push_back({model.name, model.path});
  }
}

// `name` is the folder's path within --models-dir.
void add_models(std::vector<FoundModel>& models, const std::filesystem::path& folder, const std::filesystem::path& name,
                int depth) {
  const std::vector<std::filesystem::path> paths = visible_paths_in(folder);
  const auto gguf_count = std::ranges::count_if(paths, begins_gguf_model);
  if (depth > 0 && gguf_count == 0 && holds_unconverted_model(paths)) return models.push_back({name, folder});

  if (std::ranges::any_of(paths, is_cached_repository))
    add_ready(models, cached_models_in(folder, [](const Checkpoint&) {}));
  for (const std::filesystem::path& path : paths) {
    if (std::error_code ignored; is_directory(path, ignored)) {
      const bool holds_drafts = depth > 0 && hub::is_draft_folder(path.filename().string());
      if (depth < kDeepestFolder && !is_cached_repository(path) && !holds_drafts)
        add_models(models, path, name / path.filename(), depth + 1);
    } else if (begins_gguf_model(path)) {
      const bool is_alone = depth > 0 && gguf_count == 1;
      models.push_back(is_alone ? FoundModel{name, path, find_projector_beside(path)}
                                : FoundModel{name / path.filename(), path});
    }
  }
}

}  // namespace

std::vector<FoundModel> models_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!is_directory(folder, ignored)) fail("--models-dir is {}, which is no folder.", folder.string());
  std::vector<FoundModel> models;
  add_models(models, folder, {}, 0);
  return models;
}

std::vector<FoundModel> downloaded_models() {
  std::vector<FoundModel> models;
  add_ready(models, cached_models([](const Checkpoint& checkpoint) { describe_model(checkpoint); }));
  return models;
}

}  // namespace samovar::cli
