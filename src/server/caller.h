// Who has sent a request.
#pragma once

#include <string>

#include "runtime/storage.h"

namespace samovar::server {

struct Caller {
  bool may_change_server() const { return is_operator || name.empty(); }

  std::string name;  // of the key, for the logs; empty on a server without keys
  TenantId tenant{};
  disk::Tenant on_disk;  // the same tenant, in words that outlast the process
  bool is_operator = false;
};

}  // namespace samovar::server
