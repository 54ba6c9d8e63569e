// An LRU cache of texts by tenant and key, with one memory limit for all tenants. At the limit, the tenant that holds
// the most loses its least recently used entry, so each keeps an even share whatever the others store. Not thread-safe.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace samovar {

class TenantLru {
 public:
  explicit TenantLru(size_t max_bytes) : max_bytes_(max_bytes) {}

  void put(TenantId tenant, std::string key, std::string text);

  // Counts as a use.
  std::optional<std::string> find(TenantId tenant, std::string_view key);

 private:
  struct Entry {
    std::string key;
    std::string text;

    size_t bytes() const;
  };
  using Entries = std::list<Entry>;

  struct TenantEntries {
    Entries by_use;  // the oldest first
    std::map<std::string_view, Entries::iterator> by_key;
    size_t bytes = 0;
  };

  void erase(TenantId tenant, Entries::iterator entry);
  void set_bytes(TenantId tenant, size_t bytes);

  size_t max_bytes_;
  size_t bytes_ = 0;
  std::map<TenantId, TenantEntries> tenants_;
  std::set<std::pair<size_t, TenantId>> by_size_;
};

}  // namespace samovar
