// Keeps one tenant from filling a queue for all the others.
#pragma once

#include <map>

#include "base/ids.h"
#include "runtime/request_error.h"

namespace samovar {

RequestError queue_is_full();

// Throws queue_is_full() if the queue is full and `tenant` already has an even share of it. `taken` counts each
// tenant's queued requests. A tenant below its share is accepted even by a full queue, since accepted requests are
// never dropped to make room.
void require_room_in_queue(size_t capacity, const std::map<TenantId, size_t>& taken, TenantId tenant);

}  // namespace samovar
