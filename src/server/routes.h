// The route tables, the RouteCall that every route's handler gets, and helpers for the handlers.
#pragma once

#include <string>
#include <string_view>

#include "api/refused_media.h"
#include "runtime/pool/model_pool.h"
#include "server/caller.h"
#include "server/request_history.h"
#include "server/request_memory.h"
#include "server/responder.h"
#include "server/server_options.h"

namespace samovar::server {

struct Route;

// One authenticated HTTP request, with the parts of the server that its handler may use.
struct RouteCall {
  const Route& route;
  Exchange& exchange;
  const Caller& caller;
  RequestMemory& memory;  // holds the body
  AuditRecord& audit_record;
  const ServerOptions& options;
  ModelPool& pool;
  Storage& storage;
  RefusedMedia& refused_media;
  RequestHistories& histories;

  // Returns a lease on the model that the body, or else the query, names. Waits until that model is loaded, using
  // `wait` if it is given.
  ModelLease acquire_model(const Fields* body = nullptr, const std::function<void(const WakeEvent&)>& wait = {}) const;

  // The name of the model that acquire_model() would return. It loads nothing, and refuses the same names.
  std::string chosen_model_name(const Fields& body) const;

  // Parses the body, for a route that needs no other memory. An empty body is an empty object. This calls
  // RequestMemory::prepare(), whose rules apply.
  Json parse_body() const;

  // Assigns the request to the caller's tenant, so that it uses that tenant's cache, in memory and on disk.
  void assign_to_caller(Request& params, const Service& service) const;

  // parse_request(), with the pictures' URLs that the server allows.
  ParsedRequest parse_generation(RequestParser parse, const Fields& body, const Service& service) const;

  RequestHistory& history_of(const Service& service) const;
  Responder responder_for(Service& service) const;
  void respond(const Json& json) const { respond_with({}, json); }
  void respond_with(LazyJson lists, const Json& json) const;
};

struct Route {
  std::string_view path;
  std::string_view method;
  void (*answer)(const RouteCall& call);
  Capability needs = Capability::any;  // of its model
  bool changes_server = false;         // if so, it needs an operator's key
};

// The route tables, one for each *_routes.cpp. Every route is also served under /v1.
std::span<const Route> inference_routes();
std::span<const Route> model_routes();
std::span<const Route> status_routes();
std::span<const Route> cache_routes();

// Returns the routes of a path, one for each method that it accepts.
std::vector<const Route*> routes_of(std::string_view path);
std::string route_list();

// Throws a 501 that names the flag, unless the route is on.
void require_enabled(bool is_on, std::string_view flag);

// Whether the query parameter has a value other than "", "0" and "false".
bool has_query_flag(const RouteCall& call, std::string_view name);

// What a reader has made of a request's body, together with the model that it was read for.
template <class Result>
struct ModelRequest {
  std::shared_ptr<LoadedModel> model;  // keeps the tokenizer that the result may refer to, but not the engine
  ModelLease lease;
  Result result;
  Notices notices;
};

// Calls `reader` with the parsed body and the service of the model that it names, under the request's memory limit.
// Then sends the notices.
template <class Reader>
auto read_request(const RouteCall& call, Reader reader) {
  auto read = call.memory.prepare([&](const HeapLimit& /*heap*/) {
    const Json json = call.memory.parsed_body();
    const Fields body(json, "");
    ModelLease lease = call.acquire_model(&body);
    const auto permit = call.memory.await_permit();
    auto result = reader(body, Service::of(lease));
    body.note_unknown_fields();
    return ModelRequest<decltype(result)>{lease->shared_from_this(), lease, std::move(result), body.notices()};
  });
  send_notices(read.notices, call.exchange);
  return read;
}

template <class Reader>
void answer_query(const RouteCall& call, Reader reader) {
  ModelRequest<LazyDocument> read = read_request(call, reader);
  read.lease.reset();
  call.respond_with(std::move(read.result.lists), read.result.root);
}

// The handler of a route that only needs the model's tokenizer.
template <LazyDocument (*kQuery)(const Fields&, const ServedModel&)>
void query(const RouteCall& call) {
  answer_query(call, [](const Fields& body, const Service& service) { return kQuery(body, service.served()); });
}

}  // namespace samovar::server
