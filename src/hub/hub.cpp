#include "hub/hub.h"

#include <algorithm>

#include "base/log.h"
#include "formats/checkpoint.h"
#include "hub/download.h"
#include "hub/environment.h"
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

std::string name_of(const RepositoryCache& cache, const Holding& holding) {
  return ModelName{cache.repository(), holding.variant.tag}.text();
}

// Without the hub, a name with no quant means the repository's only cached model.
std::filesystem::path make_do_offline(const RepositoryCache& cache, const ModelName& name, const Error& cause) {
  std::vector<Holding> holdings = hub::holdings_in(cache);
  std::erase_if(holdings, [](const Holding& holding) { return !holding.complete; });
  if (holdings.size() == 1 && name.quant.empty()) {
    log_warning("The hub cannot be reached; using the cached {}.", name_of(cache, holdings.front()));
    return holdings.front().path;
  }
  std::string names;
  for (const Holding& holding : holdings) names += (names.empty() ? " The cache has " : ", ") + name_of(cache, holding);
  fail("{}{}{}", cause.what(), names, names.empty() ? "" : ".");
}

CachedModel::State state_of(const Holding& holding, const ModelCheck& check) {
  using State = CachedModel::State;
  if (!holding.has_weights) return State::incomplete;
  State state_if_thrown = State::incomplete;
  try {
    const Checkpoint checkpoint = Checkpoint::open(holding.path);
    state_if_thrown = State::refused;
    check(checkpoint);
  } catch (const Error& error) {
    log_debug("{}", error.what());
    return state_if_thrown;
  }
  return holding.complete ? State::ready : State::incomplete;
}

}  // namespace

std::optional<std::filesystem::path> find_cached_model(std::string_view name) {
  const ModelName model = ModelName::parse(name);
  const auto holding = hub::find_complete(RepositoryCache(model.repository), model.quant);
  return holding ? std::optional(holding->path) : std::nullopt;
}

std::filesystem::path find_or_download_model(std::string_view name, const ModelCheck& check) {
  if (const auto path = find_cached_model(name)) return *path;
  const ModelName model = ModelName::parse(name);
  try {
    return download_if_allowed(model, check, hub::Scrutiny::size);
  } catch (const hub::Unreachable& cause) {
    return make_do_offline(RepositoryCache(model.repository), model, cause);
  }
}

std::filesystem::path pull_model(std::string_view name, const ModelCheck& check) {
  return download_if_allowed(ModelName::parse(name), check, hub::Scrutiny::checksum);
}

std::vector<CachedModel> cached_models(const ModelCheck& check) {
  std::vector<CachedModel> models;
  for (const RepositoryCache& cache : RepositoryCache::all()) {
    try {
      for (const Holding& holding : hub::holdings_in(cache)) {
        models.push_back({name_of(cache, holding), holding.size, holding.path, state_of(holding, check)});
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
  return model.quant.empty() ? hub::remove_repository(cache) : hub::remove_variant(cache, model.quant);
}

}  // namespace samovar
