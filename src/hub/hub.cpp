#include "hub/hub.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/strings.h"
#include "formats/checkpoint.h"
#include "hub/download.h"
#include "hub/environment.h"
#include "hub/foreign_models.h"
#include "hub/holdings.h"
#include "hub/http.h"
#include "hub/removal.h"

namespace samovar {
namespace {

using hub::Holding;
using hub::ModelName;
using hub::RepositoryCache;

std::filesystem::path download_if_allowed(const ModelName& name, const ModelCheck& check, hub::Scrutiny scrutiny) {
  if (hub::is_offline()) {
    throw hub::Unreachable(
        fmt::format("Cannot download {} in offline mode. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE.", name.text()));
  }
  return hub::download(name, check, scrutiny);
}

// Without the hub, a name means the nearest of the models that are at hand.
std::filesystem::path make_do_offline(const ModelName& name, const Error& cause) {
  std::vector<Holding> holdings = hub::holdings_in(RepositoryCache(name.repository), name.revision);
  for (const Holding& foreign : hub::foreign_models_of(name)) holdings.push_back(foreign);

  std::map<std::string, std::filesystem::path> paths;  // by entry
  std::vector<hub::Variant> variants;
  for (const Holding& holding : holdings) {
    if (holding.complete && paths.emplace(holding.variant.entry, holding.path).second)
      variants.push_back(holding.variant);
  }
  const auto name_of = [&](const hub::Variant& variant) {
    return ModelName{name.repository, variant.tag, name.revision}.text();
  };
  if (const auto meant = hub::variants_meant(variants, name.quant); hub::are_one_model(meant)) {
    log_warning("The hub cannot be reached; using the cached {}.", name_of(meant.front()));
    return paths.at(meant.front().entry);
  }
  std::string names;
  for (const hub::Variant& variant : variants) append_apart(names, ", ", name_of(variant));
  fail("{}{}", cause.what(), names.empty() ? "" : fmt::format(" The cache has {}.", names));
}

CachedModel::State state_of(const Holding& holding, const ModelCheck& check) {
  using State = CachedModel::State;
  if (!holding.has_weights) return State::incomplete;
  State state_if_thrown = State::incomplete;
  try {
    Checkpoint checkpoint = Checkpoint::open(holding.path);
    state_if_thrown = State::refused;
    check(std::move(checkpoint));
  } catch (const Error& error) {
    log_debug("{}", error.what());
    return state_if_thrown;
  }
  return holding.complete ? State::ready : State::incomplete;
}

CachedModel describe(const ModelName& name, const Holding& holding, const ModelCheck& check) {
  return {name.text(), holding.size, holding.path, state_of(holding, check)};
}

}  // namespace

std::string plain_model_name(std::string_view name) { return ModelName::parse(name).text(); }

std::optional<std::filesystem::path> find_cached_model(std::string_view name) {
  const ModelName model = ModelName::parse(name);
  if (const auto holding = hub::find_complete(RepositoryCache(model.repository), model)) {
    for (const std::string& path : holding->absent_templates) {
      log_warning("The cached {} lacks {}. Get it with 'samovar pull {}'.", model.text(), path, model.text());
    }
    return holding->path;
  }
  const auto foreign = hub::find_foreign_model(model);
  return foreign ? std::optional(hub::use_foreign_model(*foreign)) : std::nullopt;
}

std::filesystem::path find_or_download_model(std::string_view name, const ModelCheck& check) {
  if (const auto path = find_cached_model(name)) return *path;
  const ModelName model = ModelName::parse(name);
  try {
    return download_if_allowed(model, check, hub::Scrutiny::size);
  } catch (const hub::Unreachable& cause) {
    return make_do_offline(model, cause);
  }
}

std::filesystem::path pull_model(std::string_view name, const ModelCheck& check) {
  return download_if_allowed(ModelName::parse(name), check, hub::Scrutiny::checksum);
}

std::vector<CachedModel> cached_models(const ModelCheck& check) {
  std::vector<CachedModel> models = cached_models_in(hub::cache_folder(), check);
  for (const hub::ForeignModel& model : hub::foreign_models()) {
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
        for (const Holding& holding : hub::holdings_in(cache, revision)) {
          models.push_back(describe({cache.repository(), holding.variant.tag, revision}, holding, check));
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
