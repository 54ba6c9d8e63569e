#include "hub/external_models.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"
#include "formats/checkpoint.h"
#include "hub/environment.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLlamaCpp = "llama.cpp";
constexpr std::string_view kLmStudio = "LM Studio";

// One repository's files in one program's folder.
struct ExternalFiles {
  std::string repository;
  std::string_view program;
  std::map<std::string, fs::path> files_by_path;  // each file on disk, by its path in the repository
};

// A problem with some of another program's files must not stop samovar from using the rest, or from downloading.
void ignoring_errors(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    log_debug("{}", error.what());
  }
}

ExternalFiles files_under(const fs::path& folder, std::string repository, std::string_view program) {
  ExternalFiles files{std::move(repository), program};
  for (const auto& [path, file] : listing_of(folder)) files.files_by_path[path] = folder / path;
  return files;
}

void add_hub_layout(std::vector<ExternalFiles>& found, const fs::path& root) {
  for (const RepositoryCache& cache : RepositoryCache::all(root)) {
    ignoring_errors([&] {
      for (const Snapshot& snapshot : cache.snapshots("")) {
        found.push_back(files_under(snapshot.folder, cache.repository(), kLlamaCpp));
      }
    });
  }
}

// "OWNER/NAME", from "manifest=OWNER=NAME=TAG.json".
std::optional<std::string> repository_of_manifest(std::string name) {
  constexpr std::string_view kPrefix = "manifest=";
  if (!name.starts_with(kPrefix) || !name.ends_with(".json")) return std::nullopt;
  name.erase(name.rfind('=')).erase(0, kPrefix.size());
  std::ranges::replace(name, '=', '/');
  return is_repository_name(name) ? std::optional(name) : std::nullopt;
}

// llama.cpp's older, flat layout. A flattened file name does not show where the repository's name ends, so only files
// that a manifest names are used.
void add_flat_layout(std::vector<ExternalFiles>& found, const fs::path& root) {
  std::map<std::string, std::map<std::string, fs::path>> files_by_path;  // by repository
  for (const fs::path& manifest : entries_of(root)) {
    const std::optional<std::string> repository = repository_of_manifest(manifest.filename());
    if (!repository) continue;
    ignoring_errors([&] {
      const Settings settings = Settings::from_json(manifest, read_text_file(manifest));
      std::vector<std::string> paths = gguf_shard_names(settings.text("ggufFile.rfilename").value_or(""));
      if (const auto projector = settings.text("mmprojFile.rfilename")) paths.push_back(*projector);
      for (const std::string& path : paths) {
        std::string flat_name = *repository + '/' + path;
        std::ranges::replace(flat_name, '/', '_');
        files_by_path[*repository][path] = root / flat_name;
      }
    });
  }
  for (auto& [repository, files] : files_by_path) found.push_back({repository, kLlamaCpp, std::move(files)});
}

void add_lm_studio_layout(std::vector<ExternalFiles>& found, const fs::path& root) {
  for (const fs::path& owner : entries_of(root)) {
    for (const fs::path& folder : entries_of(owner)) {
      const std::string repository = folder.lexically_relative(root);
      if (!is_repository_name(repository)) continue;
      ignoring_errors([&] { found.push_back(files_under(folder, repository, kLmStudio)); });
    }
  }
}

// Both programs rename a file into place only once it is complete, so a file that exists is not a partial download.
void add_complete_models(std::vector<ExternalModel>& models, const ExternalFiles& files) {
  Listing listing;
  for (const auto& [path, file] : files.files_by_path) {
    if (const auto size = size_on_disk(file)) listing[path].size = *size;
  }
  for (const Variant& variant : variants_in(listing)) {
    const std::vector<std::string> shards = gguf_shard_names(variant.entry);
    const auto is_there = [&](const std::string& path) { return listing.contains(path); };
    if (!variant.is_gguf() || !std::ranges::all_of(shards, is_there)) continue;
    LocalModel local{.variant = variant,
                     .path = files.files_by_path.at(variant.entry),
                     .files = shards,
                     .is_started = true,
                     .has_weights = true,
                     .complete = true};
    for (const std::string& path : shards) local.size += listing.at(path).size;
    ExternalModel model{std::move(local), files.repository, files.program};
    if (const std::optional<Variant> projector = projector_in(listing, variant)) {
      model.projector = files.files_by_path.at(projector->entry);
      model.size += listing.at(projector->entry).size;
    }
    models.push_back(std::move(model));
  }
}

}  // namespace

std::vector<ExternalModel> external_models() {
  std::vector<ExternalFiles> found;
  ignoring_errors([&] {
    const fs::path root = llama_cpp_folder();
    // If llama.cpp uses the same cache as samovar, its files are found there and must not be listed twice.
    if (std::error_code ignored; !fs::equivalent(root, cache_folder(), ignored)) add_hub_layout(found, root);
    add_flat_layout(found, root);
  });
  ignoring_errors([&] {
    for (const fs::path& root : lm_studio_folders()) add_lm_studio_layout(found, root);
  });
  std::vector<ExternalModel> models;
  for (const ExternalFiles& files : found) add_complete_models(models, files);
  return models;
}

std::vector<ExternalModel> external_models_of(const ModelName& name) {
  if (!name.revision.empty()) return {};
  std::vector<ExternalModel> models = external_models();
  std::erase_if(models, [&](const ExternalModel& model) { return model.repository != name.repository; });
  return models;
}

std::optional<ExternalModel> find_external_model(const ModelName& name) {
  std::optional<ExternalModel> found;
  for (const ExternalModel& model : external_models_of(name)) {
    if (exact_matches({model.variant}, name.quant).empty()) continue;
    if (found && !are_one_model({found->variant, model.variant})) return std::nullopt;
    if (!found) found = model;
  }
  return found;
}

fs::path use_external_model(const ExternalModel& model) {
  log_info("Using {}'s download, {}.", model.program, model.path.string());
  return model.path;
}

}  // namespace samovar::hub
