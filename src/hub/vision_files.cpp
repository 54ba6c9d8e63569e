#include "hub/vision_files.h"

#include "base/error.h"
#include "base/log.h"
#include "hub/download.h"
#include "hub/external_models.h"

namespace samovar {
namespace {

// Where a model lies in a folder that has the Hugging Face cache's layout.
struct PlaceInCache {
  hub::RepositoryCache cache;
  hub::Snapshot snapshot;
  hub::Variant variant;

  hub::LocalModel model() const { return hub::local_model_of(cache, snapshot, variant); }
  hub::ModelName name() const { return {cache.repository(), variant.entry, snapshot.folder.filename()}; }
};

std::optional<PlaceInCache> place_in_cache(const std::filesystem::path& model) {
  std::error_code ignored;
  const std::filesystem::path path = absolute(model, ignored).lexically_normal();
  for (std::filesystem::path folder = path; folder.has_relative_path(); folder = folder.parent_path()) {
    const std::string commit = folder.filename();
    if (!hub::is_git_hash(commit) || folder.parent_path().filename() != "snapshots") continue;
    const std::optional<hub::RepositoryCache> cache = hub::RepositoryCache::at(folder.parent_path().parent_path());
    if (!cache) continue;
    const hub::Snapshot snapshot = cache->snapshots(commit).at(0);
    for (const hub::Variant& variant : hub::variants_in(snapshot.listing)) {
      if (path == (variant.is_gguf() ? folder / variant.entry : folder)) return PlaceInCache{*cache, snapshot, variant};
    }
  }
  return std::nullopt;
}

std::optional<hub::ExternalModel> external_model_at(const std::filesystem::path& path) {
  for (const hub::ExternalModel& model : hub::external_models()) {
    if (std::error_code ignored; equivalent(model.path, path, ignored)) return model;
  }
  return std::nullopt;
}

bool lacks_vision_files(const PlaceInCache& place) {
  if (!place.variant.is_gguf()) return place.model().lacks_processor_settings;
  return !hub::local_projector_of(place.snapshot, place.variant) &&
         hub::projector_in(place.snapshot.listing, place.variant);
}

}  // namespace

std::optional<std::filesystem::path> find_projector_of(const std::filesystem::path& model) {
  if (const std::optional<PlaceInCache> place = place_in_cache(model)) {
    if (auto projector = hub::local_projector_of(place->snapshot, place->variant)) return projector;
  }
  const std::optional<hub::ExternalModel> external = external_model_at(model);
  if (!external) return std::nullopt;
  if (external->projector) return external->projector;
  // If the other program left the projector out, pull_projector() puts it into samovar's own cache.
  for (const hub::Snapshot& snapshot : hub::RepositoryCache(external->repository).snapshots("")) {
    if (auto projector = hub::local_projector_of(snapshot, external->variant)) return projector;
  }
  return std::nullopt;
}

std::optional<std::filesystem::path> find_projector_beside(const std::filesystem::path& model) {
  hub::Listing listing;
  for (const std::filesystem::path& path : hub::entries_of(model.parent_path())) {
    if (!path.filename().string().starts_with('.')) listing[path.filename()] = {};
  }
  const std::optional<hub::Variant> projector = hub::projector_in(listing, {.entry = model.filename()});
  return projector ? std::optional(model.parent_path() / projector->entry) : std::nullopt;
}

void download_missing_vision_files(const std::filesystem::path& model) {
  const std::optional<PlaceInCache> place = place_in_cache(model);
  if (!place || !lacks_vision_files(*place)) return;
  const hub::RepositoryCache own(place->cache.repository());
  if (std::error_code ignored; !equivalent(own.folder(), place->cache.folder(), ignored)) return;
  try {
    if (hub::is_offline()) fail("Offline mode is on.");
    hub::download_vision_files(place->name(), hub::Verification::size);
  } catch (const Error& error) {
    log_warning("{} runs without pictures, because its {} could not be downloaded. {} --no-mmproj skips this attempt.",
                own.repository(), place->variant.is_gguf() ? "projector" : "image processor's settings", error.what());
  }
}

void pull_projector(std::string_view name, const std::filesystem::path& model) {
  const std::optional<hub::ExternalModel> external = external_model_at(model);
  if (external && external->projector) return;
  const std::optional<PlaceInCache> place = external ? std::nullopt : place_in_cache(model);
  if (place && place->snapshot.is_listed && !hub::projector_in(place->snapshot.listing, place->variant)) return;
  hub::download_vision_files(place ? place->name() : hub::ModelName::parse(name), hub::Verification::checksum);
}

}  // namespace samovar
