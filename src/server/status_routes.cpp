// The routes that show the server's state or use only a tokenizer, and llama-server's slots.
#include <ctime>

#include "api/queries.h"
#include "server/routes.h"
#include "server/slots.h"

namespace samovar::server {
namespace {

const std::time_t kStartTime = std::time(nullptr);

// Monitors poll /props all day, so it neither wakes a model nor keeps it awake. Nor does it reload an unloaded model,
// unless the request names it. Clients of a single-model server rely on its properties, so they wait while it loads.
Json properties_of_model(const RouteCall& call, bool is_named) {
  const bool is_starting = call.pool.is_starting();
  const ModelPool::ModelState state = call.pool.inspect(call.pool.find(call.exchange.query("model")));
  const bool is_coming = is_starting || state.status == ModelStatus::loading;
  ModelLease model = state.lease ? state.lease : state.sleeping_model;
  if (!model && (is_named || (is_coming && !call.pool.is_router()))) model = call.acquire_model();
  if (!model) return Json::object();
  Json properties = describe_properties(Service::of(model).served());
  properties["is_sleeping"] = state.sleeping_model != nullptr;
  return properties;
}

// A router, in llama-server's sense, is a server of several models. It describes itself, and adds the properties of the
// model that would serve a request without a model name, if there is one.
Json properties_of_router(const RouteCall& call) {
  Json properties{
      {"role", "router"}, {"max_instances", call.pool.max_loaded()}, {"models_autoload", call.pool.autoloads()}};
  try {
    properties.update(properties_of_model(call, false));
  } catch (const Error& refusal) {
    if (HttpError::from(refusal).status() >= 500) throw;
  }
  return properties;
}

void show_properties(const RouteCall& call) {
  const bool names_model = !call.exchange.query("model").value_or("").empty();
  Json properties =
      call.pool.is_router() && !names_model ? properties_of_router(call) : properties_of_model(call, names_model);
  properties.update({{"build_info", describe_build()},
                     {"endpoint_slots", call.options.serves_slots},
                     {"endpoint_metrics", call.options.serves_metrics},
                     {"endpoint_props", false},
                     {"ui", call.options.serves_page}});
  call.respond(properties);
}

void change_properties(const RouteCall& /*call*/) {
  throw HttpError(501, "No property can be changed while the server runs. Send settings with each request.");
}

Json slots_of(const RouteCall& call) {
  const ModelPool::ModelState model = call.pool.inspect(call.pool.find(call.exchange.query("model")));
  if (!model.lease)
    return model.sleeping_model ? list_slots(Service::of(model.sleeping_model).served(), {}) : Json::array();
  const EngineThread& engine = Service::of(model.lease).engine();
  const EngineLoad load = engine.status().load;
  if (has_query_flag(call, "fail_on_no_slot") && load.running + load.waiting >= model.lease->model().options().parallel)
    throw HttpError(503, "No slot is free, so a request would wait. -np sets their number.");
  return list_slots(Service::of(model.lease).served(), engine.jobs_of(call.caller.tenant));
}

void show_slots(const RouteCall& call) {
  require_enabled(call.options.serves_slots, "--slots");
  call.respond(slots_of(call));
}

// LoRA is not supported, but clients ask for the list of adapters and send it back. So the empty list works both ways.
void show_adapters(const RouteCall& call) { call.respond(Json::array()); }

void set_adapters(const RouteCall& call) {
  if (call.parse_body() != Json::array())
    fail("The list of adapters must be empty, since LoRA adapters are not supported. Merge them into the model.");
  call.respond({{"success", true}});
}

void show_metrics(const RouteCall& call) {
  require_enabled(call.options.serves_metrics, "--metrics");
  std::optional<size_t> index;
  if (const std::string name = call.exchange.query("model").value_or(""); !name.empty()) index = call.pool.find(name);
  call.exchange.add_header("Process-Start-Time-Unix", std::to_string(kStartTime));
  call.exchange.respond(200, "text/plain; version=0.0.4",
                        write_metrics(call.pool, call.storage, call.memory.budgets().status(), index));
}

// The status is 200 for as long as some request can be served. This route needs no key, so it names no model or file.
void show_health(const RouteCall& call) {
  const auto degraded = [&](std::string_view reason) { call.respond({{"status", "degraded"}, {"reason", reason}}); };
  switch (call.pool.check_health()) {
    case PoolHealth::loading:
      throw HttpError(503, "Loading model");
    case PoolHealth::failed:
      throw HttpError(503, "No model can be loaded. /v1/models and the server's log have the cause.");
    case PoolHealth::unloaded:
      throw HttpError(503, "The model is unloaded, and requests may not load it. Use POST /models/load.");
    case PoolHealth::degraded:
      return degraded("Some models cannot be loaded. /v1/models says which, and why.");
    case PoolHealth::ok:
      break;
  }
  if (call.storage.audit().is_broken())
    return degraded("The audit log cannot be written, so the disk cache is not used.");
  call.respond({{"status", "ok"}});
}

constexpr Route kStatusRoutes[] = {
    {"/tokenize", "POST", query<tokenize>},
    {"/detokenize", "POST", query<detokenize>},
    {"/props", "GET", show_properties},
    {"/health", "GET", show_health},
    {"/slots", "GET", show_slots},
    {"/slots/ID", "POST", act_on_slot, Capability::generation},
    {"/metrics", "GET", show_metrics},
    {"/props", "POST", change_properties},
    {"/lora-adapters", "GET", show_adapters},
    {"/lora-adapters", "POST", set_adapters},
};

}  // namespace

std::span<const Route> status_routes() { return kStatusRoutes; }

}  // namespace samovar::server
