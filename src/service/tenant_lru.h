// Texts by tenant and key, within one limit on memory. When that is reached, the tenant that holds most loses what it
// has used least recently. So a tenant keeps an even share, whatever the others store. Its user must lock it.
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
  explicit TenantLru(size_t most_bytes) : most_bytes_(most_bytes) {}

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

  struct Holding {
    Entries by_use;  // the oldest first
    std::map<std::string_view, Entries::iterator> by_key;
    size_t bytes = 0;
  };

  void erase(TenantId tenant, Entries::iterator entry);
  void set_bytes(TenantId tenant, size_t bytes);

  size_t most_bytes_;
  size_t bytes_ = 0;
  std::map<TenantId, Holding> holdings_;
  std::set<std::pair<size_t, TenantId>> by_size_;
};

}  // namespace samovar
