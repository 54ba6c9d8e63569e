// Stores ConversationMemory's notes: short texts by key, which belong to a tenant's KV cache and last about as long.
// They are kept in an LRU cache in memory, and also in the disk cache if the request has one. Any thread may use it.
#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "cache/disk/store.h"
#include "engine/request.h"
#include "service/tenant_lru.h"

namespace samovar {

class NoteCache {
 public:
  static constexpr size_t kMaxBytes = 16 * kMiB;  // in memory, of all tenants

  // The request gives the tenant and the disk lease. A text longer than disk::kMaxNoteBytes is not stored.
  void put(const Request& request, const disk::Note& note);

  // The note of the first key that has one.
  std::optional<disk::Note> find(const Request& request, std::span<const std::string> keys);

 private:
  std::optional<disk::Note> find_in_memory(TenantId tenant, std::span<const std::string> keys);

  std::mutex mutex_;
  TenantLru in_memory_{kMaxBytes};
};

}  // namespace samovar
