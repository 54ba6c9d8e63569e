#include "hub/foreign_models.h"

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
struct ForeignFiles {
  std::string repository;
  std::string_view program;
  std::map<std::string, fs::path> places;  // by their paths in the repository
};

// What is wrong with another program's files must not keep samovar from using the rest, or from downloading its own.
void passing_over_errors(const std::function<void()>& look) {
  try {
    look();
  } catch (const Error& error) {
    log_debug("{}", error.what());
  }
}

ForeignFiles files_under(const fs::path& folder, std::string repository, std::string_view program) {
  ForeignFiles files{std::move(repository), program};
  for (const auto& [path, file] : listing_of(folder)) files.places[path] = folder / path;
  return files;
}

void add_hub_layout(std::vector<ForeignFiles>& found, const fs::path& root) {
  for (const RepositoryCache& cache : RepositoryCache::all(root)) {
    passing_over_errors([&] {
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

// A flat name does not say where the repository's name ends, so only files that a manifest names are taken.
void add_flat_layout(std::vector<ForeignFiles>& found, const fs::path& root) {
  std::map<std::string, std::map<std::string, fs::path>> places;  // by repository
  for (const fs::path& manifest : entries_of(root)) {
    const std::optional<std::string> repository = repository_of_manifest(manifest.filename());
    if (!repository) continue;
    passing_over_errors([&] {
      const Settings settings = Settings::from_json(manifest, read_text_file(manifest));
      for (const std::string& path : gguf_shard_names(settings.text("ggufFile.rfilename").value_or(""))) {
        std::string flat_name = *repository + '/' + path;
        std::ranges::replace(flat_name, '/', '_');
        places[*repository][path] = root / flat_name;
      }
    });
  }
  for (auto& [repository, files] : places) found.push_back({repository, kLlamaCpp, std::move(files)});
}

void add_lm_studio_layout(std::vector<ForeignFiles>& found, const fs::path& root) {
  for (const fs::path& owner : entries_of(root)) {
    for (const fs::path& folder : entries_of(owner)) {
      const std::string repository = folder.lexically_relative(root);
      if (!is_repository_name(repository)) continue;
      passing_over_errors([&] { found.push_back(files_under(folder, repository, kLmStudio)); });
    }
  }
}

// Both programs give a file its final name only once it is whole.
void add_whole_models(std::vector<ForeignModel>& models, const ForeignFiles& files) {
  Listing listing;
  for (const auto& [path, place] : files.places) {
    if (const auto size = size_on_disk(place)) listing[path].size = *size;
  }
  for (const Variant& variant : variants_in(listing)) {
    const std::vector<std::string> shards = gguf_shard_names(variant.entry);
    const auto is_there = [&](const std::string& path) { return listing.contains(path); };
    if (!variant.is_gguf() || !std::ranges::all_of(shards, is_there)) continue;
    Holding holding{.variant = variant,
                    .path = files.places.at(variant.entry),
                    .files = shards,
                    .begun = true,
                    .has_weights = true,
                    .complete = true};
    for (const std::string& path : shards) holding.size += listing.at(path).size;
    models.push_back({std::move(holding), files.repository, files.program});
  }
}

}  // namespace

std::vector<ForeignModel> foreign_models() {
  std::vector<ForeignFiles> found;
  passing_over_errors([&] {
    const fs::path root = llama_cpp_folder();
    // Where llama.cpp shares samovar's cache, those files are not foreign.
    if (std::error_code ignored; !fs::equivalent(root, cache_folder(), ignored)) add_hub_layout(found, root);
    add_flat_layout(found, root);
  });
  passing_over_errors([&] {
    for (const fs::path& root : lm_studio_folders()) add_lm_studio_layout(found, root);
  });
  std::vector<ForeignModel> models;
  for (const ForeignFiles& files : found) add_whole_models(models, files);
  return models;
}

std::vector<ForeignModel> foreign_models_of(const ModelName& name) {
  if (!name.revision.empty()) return {};
  std::vector<ForeignModel> models = foreign_models();
  std::erase_if(models, [&](const ForeignModel& model) { return model.repository != name.repository; });
  return models;
}

std::optional<ForeignModel> find_foreign_model(const ModelName& name) {
  std::optional<ForeignModel> found;
  for (const ForeignModel& model : foreign_models_of(name)) {
    if (variants_named({model.variant}, name.quant).empty()) continue;
    if (found && !are_one_model({found->variant, model.variant})) return std::nullopt;
    if (!found) found = model;
  }
  return found;
}

fs::path use_foreign_model(const ForeignModel& model) {
  log_info("Using {}'s download, {}.", model.program, model.path.string());
  return model.path;
}

}  // namespace samovar::hub
