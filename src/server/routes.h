// The routes, and what answers each.
#pragma once

#include <string>
#include <string_view>

#include "server/delivery.h"
#include "server/refused_media.h"
#include "server/server_options.h"
#include "server/service/caller.h"
#include "server/service/model_pool.h"

namespace samovar::server {

struct Route;

// A request that has been let in.
struct Call {
  const Route& route;
  Exchange& exchange;
  const Caller& caller;
  std::string body;
  Receipt& receipt;
  const ServerOptions& options;
  ModelPool& pool;
  Storage& storage;
  RefusedMedia& refused_media;

  // The model that the request's fields or else its query name. It waits for that to be loaded, with `wait`
  // if there is one.
  Lease acquire_model(const Fields* request = nullptr, const std::function<void(const Bell&)>& wait = {}) const;

  Delivery delivery_by(LoadedModel& model) const;
  void respond(const Json& json) const { exchange.respond(200, kJsonType, write_json(json)); }
};

struct Route {
  std::string_view path;
  std::string_view method;
  void (*answer)(const Call& call);
  Capability needs = Capability::any;  // of its model
  bool changes_server = false;         // so that it needs an operator's key
};

// Each is also served under /v1.
std::span<const Route> inference_routes();
std::span<const Route> model_routes();
std::span<const Route> status_routes();
std::span<const Route> cache_routes();

// One for each method that the path takes.
std::vector<const Route*> routes_of(std::string_view path);
std::string route_list();

// Throws a 501 that names the flag, unless the route is on.
void require_switch(bool is_on, std::string_view flag);

// Whether the query turns that option on.
bool is_asked_for(const Call& call, std::string_view name);

// Reads the body with `reader`, and gives `use` the result. The model stays loaded until then.
template <class Reader, class User>
void with_request(const Call& call, Reader reader, User use) {
  Json json = parse_json(call.body, "The request's body");
  const Fields request(json, "");
  const Lease model = call.acquire_model(&request);
  auto result = reader(request, model->served);
  request.note_unknown_fields();
  announce(request.omissions(), call.exchange);
  json = nullptr;
  use(*model, result);
}

template <Json (*kQuery)(const Fields&, const ServedModel&)>
void query(const Call& call) {
  with_request(call, kQuery, [&](LoadedModel& /*model*/, const Json& answer) { call.respond(answer); });
}

}  // namespace samovar::server
