// The routes, and what answers each.
#pragma once

#include <string>
#include <string_view>

#include "api/refused_media.h"
#include "runtime/pool/model_pool.h"
#include "server/caller.h"
#include "server/delivery.h"
#include "server/request_history.h"
#include "server/request_memory.h"
#include "server/server_options.h"

namespace samovar::server {

struct Route;

// A request that has been let in.
struct Call {
  const Route& route;
  Exchange& exchange;
  const Caller& caller;
  RequestMemory& memory;  // with the body
  Receipt& receipt;
  const ServerOptions& options;
  ModelPool& pool;
  Storage& storage;
  RefusedMedia& refused_media;
  RequestHistories& histories;

  // The model that the request's fields or else its query name. It waits for that to be loaded, with `wait`
  // if there is one.
  ModelLease acquire_model(const Fields* body = nullptr, const std::function<void(const WakeEvent&)>& wait = {}) const;

  // For a route that makes little of its body. An empty one is an empty object. See RequestMemory::prepare().
  Json parse_body() const;

  // Makes the request the caller's: it gets the tenant's part of the cache, in memory and on disk.
  void assign_to_caller(Request& params, const Service& service) const;

  RequestHistory& history_of(const Service& service) const;
  Delivery delivery_by(Service& service) const;
  void respond(const Json& json) const { respond_with({}, json); }
  void respond_with(LazyJson lists, const Json& json) const;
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

// What has been made of a request for its model.
template <class Result>
struct ModelRequest {
  std::shared_ptr<LoadedModel> model;  // keeps the tokenizer that the result may refer to, but not the engine
  ModelLease lease;
  Result result;
  Notices notices;
};

// Gives `reader` the body's fields and the model that they name, within the memory for requests.
template <class Reader>
auto read_request(const Call& call, Reader reader) {
  auto read = call.memory.prepare([&](const HeapLimit& /*heap*/) {
    const Json json = call.memory.parsed_body();
    const Fields body(json, "");
    ModelLease lease = call.acquire_model(&body);
    const auto turn = call.memory.await_permit();
    auto result = reader(body, Service::of(lease));
    body.note_unknown_fields();
    return ModelRequest<decltype(result)>{lease->shared_from_this(), lease, std::move(result), body.notices()};
  });
  announce(read.notices, call.exchange);
  return read;
}

template <class Reader>
void answer_query(const Call& call, Reader reader) {
  ModelRequest<LazyDocument> read = read_request(call, reader);
  read.lease.reset();
  call.respond_with(std::move(read.result.lists), read.result.root);
}

template <LazyDocument (*kQuery)(const Fields&, const ServedModel&)>
void query(const Call& call) {
  answer_query(call, [](const Fields& body, const Service& service) { return kQuery(body, service.served()); });
}

}  // namespace samovar::server
