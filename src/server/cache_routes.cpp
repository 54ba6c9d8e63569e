// /cache shows the caller's part of the prefix cache, for the web page. The response has the structure of everything
// that the tenant has cached, but quotes only text that the request itself supplies.
#include "api/request_fields.h"
#include "server/routes.h"

namespace samovar::server {
namespace {

constexpr size_t kMaxSuppliedTexts = 64;

Json describe_branch(const CacheOutline::Branch& branch, const Tokenizer& tokenizer) {
  constexpr std::array kStates{"shared", "active", "idle", "disk"};
  return {{"parent", branch.parent ? static_cast<int64_t>(*branch.parent) : -1},
          {"start", branch.start},
          {"tokens", branch.token_count},
          {"state", kStates.at(index_of(branch.state))},
          {"on_disk", branch.is_on_disk},
          {"snapshots", branch.snapshots},
          {"text", text_of(branch.excerpt, tokenizer)}};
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

// Adds the tokenized prompts that this chat or completion request would have.
void add_prompts(const RouteCall& call, Service& service, const Fields& body, std::vector<VisibleTexts::Text>& texts) {
  const RequestParser parse = body.find("messages") != nullptr ? parse_chat_completion : parse_completion;
  GenerationRequest request = call.parse_generation(parse, body, service).request;
  call.assign_to_caller(request.params, service);
  service.settle(request);
  const auto add = [&](TextView text) {
    if (texts.size() == kMaxSuppliedTexts) fail("A request may bring {} prompts. Send fewer.", kMaxSuppliedTexts);
    text = text.first(std::min(text.size(), service.model().context()));
    texts.push_back({request.params.owner.salt, CacheText::copy_of(text)});
  };
  if (const Chat* chat = std::get_if<Chat>(&request.input)) return add(service.served().encode(*chat).cache_text());
  for (const TextPrompt& prompt : std::get<std::vector<TextPrompt>>(request.input)) add(prompt.cache_text());
}

// Reads the requests in `texts`. One that the server would refuse cannot be in the cache, so it is listed in
// `refusals`, and the others are still shown.
VisibleTexts visible_texts(const RouteCall& call, Service& service, const Fields& body, Json& refusals) {
  const auto permit = call.memory.await_permit();
  VisibleTexts visible{.all_without_salt = call.options.shares_cache_text};
  const std::vector<Fields> texts = body.objects("texts");
  if (texts.size() > kMaxSuppliedTexts) body.refuse("texts", fmt::format("a list of at most {}", kMaxSuppliedTexts));
  for (size_t i = 0; i < texts.size(); ++i) {
    try {
      add_prompts(call, service, Fields(texts[i].json(), ""), visible.brought);
    } catch (const Error& error) {
      refusals.push_back({{"index", i}, {"message", error.what()}});
    }
  }
  return visible;
}

Json describe_cache(const RouteCall& call, const Fields& body) {
  const std::optional<std::string> name = body.text("model");
  const ModelPool::ModelState model = call.pool.inspect(call.pool.find(name ? name : call.exchange.query("model")));
  Json json{{"model", model.name}, {"loaded", model.lease != nullptr}};
  if (!model.lease) return json;
  const Caller& caller = call.caller;
  Service& service = Service::of(model.lease);
  CacheOutline outline;
  Json tree = Json::array();
  Json requests = Json::array();
  Json refusals = Json::array();
  if (!has_query_flag(call, "brief")) {
    const VisibleTexts visible = visible_texts(call, service, body, refusals);
    outline = outline_cache(service.engine().view(caller.tenant),
                            service.storage().existing_namespace(caller.on_disk).get(), visible);
    for (const auto& branch : outline.branches) tree.push_back(describe_branch(branch, service.model().tokenizer()));
    for (const PastRequest& past : call.history_of(service).requests_of(caller.tenant))
      requests.push_back(describe_request(past));
  }
  const MemoryPlan& memory = service.model().memory();
  const std::optional<disk::StoreStatus> disk = call.storage.cache_status();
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
       {"refused_texts", std::move(refusals)},
       {"requests", std::move(requests)},
       {"pre_encodings_pending", service.engine().pre_encodings_of(caller.tenant)}});
  return json;
}

void show_cache(const RouteCall& call) {
  require_enabled(call.options.serves_slots, "--slots");
  const Json report = call.memory.prepare([&](const HeapLimit& /*heap*/) {
    const Json json = call.memory.parsed_body_if_any();
    return describe_cache(call, Fields(json, ""));
  });
  call.respond(report);  // the lease has ended, so a slow reader keeps no model loaded
}

constexpr Route kCacheRoutes[] = {{"/cache", "GET", show_cache}, {"/cache", "POST", show_cache}};

}  // namespace

std::span<const Route> cache_routes() { return kCacheRoutes; }

}  // namespace samovar::server
