#include "service/tenant_lru.h"

#include <utility>

namespace samovar {

size_t TenantLru::Entry::bytes() const {
  constexpr size_t kNodeBytes = 200;  // in the list and the map
  return kNodeBytes + key.capacity() + text.capacity();
}

void TenantLru::set_bytes(TenantId tenant, size_t bytes) {
  const size_t before = std::exchange(tenants_.at(tenant).bytes, bytes);
  bytes_ = bytes_ - before + bytes;
  auto rank = by_size_.extract({before, tenant});  // reusing the node cannot fail for lack of memory
  rank.value().first = bytes;
  by_size_.insert(std::move(rank));
}

void TenantLru::erase(TenantId tenant, Entries::iterator entry) {
  TenantEntries& own = tenants_.at(tenant);
  set_bytes(tenant, own.bytes - entry->bytes());
  own.by_key.erase(entry->key);
  own.by_use.erase(entry);
}

void TenantLru::put(TenantId tenant, std::string key, std::string text) {
  TenantEntries& own = tenants_[tenant];
  by_size_.emplace(own.bytes, tenant);
  if (const auto old = own.by_key.find(key); old != own.by_key.end()) erase(tenant, old->second);
  Entries added;
  const Entry& entry = added.emplace_back(Entry{std::move(key), std::move(text)});
  own.by_key.emplace(entry.key, added.begin());
  own.by_use.splice(own.by_use.end(), added);
  set_bytes(tenant, own.bytes + entry.bytes());
  while (bytes_ > max_bytes_) {
    const TenantId largest = by_size_.rbegin()->second;
    erase(largest, tenants_.at(largest).by_use.begin());
  }
}

std::optional<std::string> TenantLru::find(TenantId tenant, std::string_view key) {
  TenantEntries& own = tenants_[tenant];
  const auto found = own.by_key.find(key);
  if (found == own.by_key.end()) return std::nullopt;
  own.by_use.splice(own.by_use.end(), own.by_use, found->second);
  return found->second->text;
}

}  // namespace samovar
