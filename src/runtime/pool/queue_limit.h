// Keeps one tenant from filling a queue for all the others.
#pragma once

#include <map>

#include "base/ids.h"
#include "runtime/request_error.h"

namespace samovar {

RequestError queue_is_full();

// `taken` counts each tenant's requests in the queue. A full queue still takes a request from a tenant that has less
// than an even share of it, since nothing that has been accepted is turned out again. Otherwise this throws a 503.
void require_room_in_queue(size_t capacity, const std::map<TenantId, size_t>& taken, TenantId tenant);

}  // namespace samovar
