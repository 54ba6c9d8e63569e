// /cache
#include "server/api/queries.h"

namespace samovar::server {
namespace {

Json describe_branch(const CacheOutline::Branch& branch, const Tokenizer& tokenizer) {
  constexpr std::array kStates{"shared", "active", "idle", "disk"};
  std::string text;
  for (const TokenId token : branch.excerpt) text += tokenizer.piece(token);
  return {{"parent", branch.parent ? static_cast<int64_t>(*branch.parent) : -1},
          {"start", branch.start},
          {"tokens", branch.token_count},
          {"state", kStates.at(index_of(branch.state))},
          {"on_disk", branch.is_on_disk},
          {"snapshots", branch.snapshots},
          {"text", std::move(text)}};
}

Json describe_request(const PastRequest& request) {
  const Usage& usage = request.usage;
  return {{"time", std::chrono::duration<double>(request.end.time_since_epoch()).count()},
          {"prompt_tokens", usage.prompt_tokens},
          {"cached_tokens", usage.cached_tokens},
          {"disk_tokens", usage.restored_tokens},
          {"generated_tokens", usage.generated_tokens},
          {"prompt_seconds", usage.prompt_seconds},
          {"generation_seconds", usage.generation_seconds}};
}

}  // namespace

Json describe_cache(const ModelPool::Glance& model, const Storage& storage, const Caller& caller, Detail detail) {
  Json json{{"model", model.name}, {"loaded", model.lease != nullptr}};
  if (!model.lease) return json;
  LoadedModel& loaded = *model.lease;
  CacheOutline outline;
  Json tree = Json::array();
  Json requests = Json::array();
  if (detail == Detail::whole) {
    outline = outline_cache(loaded.engine->view(caller.tenant), loaded.storage.existing_shelf(caller.on_disk).get());
    for (const auto& branch : outline.branches) tree.push_back(describe_branch(branch, loaded.model.tokenizer()));
    for (const PastRequest& request : loaded.recollections.requests_of(caller.tenant))
      requests.push_back(describe_request(request));
  }
  const MemoryPlan& memory = loaded.model.memory();
  const std::optional<disk::StoreStatus> disk = storage.cache_status();
  json.update(
      {{"page_tokens", kPageTokens},
       {"page_bytes", memory.page},
       {"memory",
        {{"budget", memory.budget}, {"weights", memory.weights}, {"scratch", memory.scratch}, {"pool", memory.pool()}}},
       {"pool",
        {{"pages", memory.limits.pages},
         {"shared", outline.shared_pages},
         {"active", outline.active_pages},
         {"idle", outline.idle_pages}}},
       {"disk", disk ? Json{{"bytes", disk->stored_bytes}, {"limit", disk->limit}} : Json()},
       {"tree", std::move(tree)},
       {"tree_is_cut", outline.is_cut},
       {"requests", std::move(requests)},
       {"pre_encodings_pending", loaded.engine->pre_encodings_of(caller.tenant)}});
  return json;
}

}  // namespace samovar::server
