#include "service/tenant_lru.h"

#include <utility>

namespace samovar {

size_t TenantLru::Entry::bytes() const {
  constexpr size_t kNodeBytes = 200;  // in the list and the map
  return kNodeBytes + key.capacity() + text.capacity();
}

void TenantLru::set_bytes(TenantId tenant, size_t bytes) {
  const size_t before = std::exchange(holdings_.at(tenant).bytes, bytes);
  bytes_ = bytes_ - before + bytes;
  auto rank = by_size_.extract({before, tenant});  // reusing the node cannot fail for lack of memory
  rank.value().first = bytes;
  by_size_.insert(std::move(rank));
}

void TenantLru::erase(TenantId tenant, Entries::iterator entry) {
  Holding& holding = holdings_.at(tenant);
  set_bytes(tenant, holding.bytes - entry->bytes());
  holding.by_key.erase(entry->key);
  holding.by_use.erase(entry);
}

void TenantLru::put(TenantId tenant, std::string key, std::string text) {
  Holding& holding = holdings_[tenant];
  by_size_.emplace(holding.bytes, tenant);
  if (const auto old = holding.by_key.find(key); old != holding.by_key.end()) erase(tenant, old->second);
  Entries added;
  const Entry& entry = added.emplace_back(Entry{std::move(key), std::move(text)});
  holding.by_key.emplace(entry.key, added.begin());
  holding.by_use.splice(holding.by_use.end(), added);
  set_bytes(tenant, holding.bytes + entry.bytes());
  while (bytes_ > most_bytes_) {
    const TenantId largest = by_size_.rbegin()->second;
    erase(largest, holdings_.at(largest).by_use.begin());
  }
}

std::optional<std::string> TenantLru::find(TenantId tenant, std::string_view key) {
  Holding& holding = holdings_[tenant];
  const auto found = holding.by_key.find(key);
  if (found == holding.by_key.end()) return std::nullopt;
  holding.by_use.splice(holding.by_use.end(), holding.by_use, found->second);
  return found->second->text;
}

}  // namespace samovar
