#include "hub/hub.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/strings.h"
#include "formats/checkpoint.h"
#include "hub/download.h"
#include "hub/environment.h"
#include "hub/external_models.h"
#include "hub/http.h"
#include "hub/local_models.h"
#include "hub/removal.h"

namespace samovar {
namespace {

using hub::LocalModel;
using hub::ModelName;
using hub::RepositoryCache;

std::filesystem::path download_if_allowed(const ModelName& name, const ModelCheck& check,
                                          hub::Verification verification) {
  if (hub::is_offline()) {
    throw hub::Unreachable(
        fmt::format("Cannot download {} in offline mode. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE.", name.text()));
  }
  return hub::download(name, check, verification);
}

// When the hub is unreachable, picks the best match for the name among the complete models on disk.
std::filesystem::path choose_offline(const ModelName& name, const Error& cause) {
  std::vector<LocalModel> models = hub::local_models_in(RepositoryCache(name.repository), name.revision);
  for (const LocalModel& external : hub::external_models_of(name)) models.push_back(external);

  std::map<std::string, std::filesystem::path> paths;  // by entry
  std::vector<hub::Variant> variants;
  for (const LocalModel& local : models) {
    if (local.complete && paths.emplace(local.variant.entry, local.path).second) variants.push_back(local.variant);
  }
  const auto name_of = [&](const hub::Variant& variant) {
    return ModelName{name.repository, variant.tag, name.revision}.text();
  };
  if (const auto matches = hub::best_matches(variants, name.quant); hub::are_one_model(matches)) {
    log_warning("The hub cannot be reached; using the cached {}.", name_of(matches.front()));
    return paths.at(matches.front().entry);
  }
  std::string names;
  for (const hub::Variant& variant : variants) append_with_separator(names, ", ", name_of(variant));
  fail("{}{}", cause.what(), names.empty() ? "" : fmt::format(" The cache has {}.", names));
}

CachedModel::State state_of(const LocalModel& local, const ModelCheck& check) {
  using State = CachedModel::State;
  if (!local.has_weights) return State::incomplete;
  State state_if_thrown = State::incomplete;
  try {
    Checkpoint checkpoint = Checkpoint::open(local.path);
    state_if_thrown = State::refused;
    check(std::move(checkpoint));
  } catch (const Error& error) {
    log_debug("{}", error.what());
    return state_if_thrown;
  }
  return local.complete ? State::ready : State::incomplete;
}

CachedModel describe(const ModelName& name, const LocalModel& local, const ModelCheck& check) {
  return {name.text(), local.size, local.path, state_of(local, check)};
}

}  // namespace

std::string plain_model_name(std::string_view name) { return ModelName::parse(name).text(); }

std::optional<std::filesystem::path> find_cached_model(std::string_view name) {
  const ModelName model = ModelName::parse(name);
  if (const auto local = hub::find_complete(RepositoryCache(model.repository), model)) {
    for (const std::string& path : local->absent_templates) {
      log_warning("The cached {} lacks {}. Get it with 'samovar pull {}'.", model.text(), path, model.text());
    }
    return local->path;
  }
  const auto external = hub::find_external_model(model);
  return external ? std::optional(hub::use_external_model(*external)) : std::nullopt;
}

std::filesystem::path find_or_download_model(std::string_view name, const ModelCheck& check) {
  if (const auto path = find_cached_model(name)) return *path;
  const ModelName model = ModelName::parse(name);
  try {
    return download_if_allowed(model, check, hub::Verification::size);
  } catch (const hub::Unreachable& cause) {
    return choose_offline(model, cause);
  }
}

std::optional<std::filesystem::path> find_or_download_prediction_file(std::string_view name) {
  const ModelName model = ModelName::parse(name);
  const RepositoryCache cache(model.repository);
  std::optional<bool> is_offered;  // by the newest stored listing
  for (const hub::Snapshot& snapshot : cache.snapshots(model.revision)) {
    const std::optional<hub::Variant> file = hub::prediction_file_in(snapshot.listing, model.quant);
    if (snapshot.is_listed && !is_offered) is_offered = file.has_value();
    if (!file) continue;
    if (const LocalModel local = hub::local_model_of(cache, snapshot, *file); local.complete) return local.path;
  }
  if (is_offered == false) return std::nullopt;
  try {
    if (hub::is_offline()) throw hub::Unreachable("Offline mode is on.");
    return hub::download_prediction_file(model);
  } catch (const hub::Unreachable& cause) {
    log_warning("No mtp-*.gguf file of {} is cached, and none can be fetched. {}", model.repository, cause.what());
    return std::nullopt;
  }
}

std::filesystem::path pull_model(std::string_view name, const ModelCheck& check) {
  return download_if_allowed(ModelName::parse(name), check, hub::Verification::checksum);
}

std::vector<CachedModel> cached_models(const ModelCheck& check) {
  std::vector<CachedModel> models = cached_models_in(hub::cache_folder(), check);
  for (const hub::ExternalModel& model : hub::external_models()) {
    models.push_back(describe({model.repository, model.variant.tag}, model, check));
  }
  std::ranges::stable_sort(models, {}, &CachedModel::name);
  return models;
}

std::vector<CachedModel> cached_models_in(const std::filesystem::path& folder, const ModelCheck& check) {
  std::vector<CachedModel> models;
  for (const RepositoryCache& cache : RepositoryCache::all(folder)) {
    try {
      for (const std::string& revision : cache.revisions()) {
        for (const LocalModel& local : hub::local_models_in(cache, revision)) {
          models.push_back(describe({cache.repository(), local.variant.tag, revision}, local, check));
        }
      }
    } catch (const Error& error) {
      log_warning("Leaving out {}. {}", cache.repository(), error.what());
    }
  }
  std::ranges::sort(models, {}, &CachedModel::name);
  return models;
}

uint64_t remove_model(std::string_view name) {
  const ModelName model = ModelName::parse(name);
  RepositoryCache cache(model.repository);
  const bool is_whole = model.quant.empty() && model.revision.empty();
  return is_whole ? hub::remove_repository(cache) : hub::remove_variant(cache, model);
}

}  // namespace samovar
