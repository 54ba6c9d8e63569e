// The routes, and what answers each.
#pragma once

#include <string>
#include <string_view>

#include "server/delivery.h"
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

  // The model that the request's fields or else its query name. It waits for that to be loaded.
  Lease acquire_model(const Fields* request = nullptr) const;

  Delivery delivery_by(LoadedModel& model) const;
  void respond(const Json& json) const { exchange.respond(200, kJsonType, write_json(json)); }
};

struct Route {
  std::string_view path;
  std::string_view method;
  void (*answer)(const Call& call);
};

// Null if there is none.
const Route* route_of(std::string_view path);
std::string route_list();

}  // namespace samovar::server
