#include "runtime/pool/queue_limit.h"

#include "base/sizes.h"

namespace samovar {

RequestError queue_is_full() {
  return {RequestError::Kind::busy, "The server's queue is full. Try again shortly; --max-queue sets its length."};
}

void require_room_in_queue(size_t capacity, const std::map<TenantId, size_t>& taken, TenantId tenant) {
  const auto own = taken.find(tenant);
  if (own == taken.end()) return;
  size_t total = 0;
  for (const auto& [other, count] : taken) total += count;
  if (total >= capacity && own->second >= divide_up(capacity, taken.size())) throw queue_is_full();
}

}  // namespace samovar
