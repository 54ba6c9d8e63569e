// The identity of a request's sender, as its API key gives it.
#pragma once

#include <string>

#include "runtime/storage.h"

namespace samovar::server {

struct Caller {
  bool may_change_server() const { return is_operator || name.empty(); }

  std::string name;  // of the key, for the logs; empty on a server without keys
  TenantId tenant{};
  disk::Tenant on_disk;  // the same tenant, under a name that is stable across restarts
  bool is_operator = false;
};

}  // namespace samovar::server
