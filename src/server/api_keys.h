// The server's API keys. A key decides who may use the server, who is an operator and so may change it, and which
// tenant's cache a request uses. No error or log line quotes a key.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/caller.h"

namespace samovar::server {

// Any number of threads may call find() while one thread calls reload().
class ApiKeys {
 public:
  // Each line of the file is `key [name [tenant [operator]]]`, where the last is the literal word "operator". A key
  // without a tenant is a tenant of its own. If `keys` holds the server's only key, that key is an operator's, since
  // there is no other user to disturb.
  ApiKeys(std::vector<std::string> keys, std::vector<std::string> operator_keys,
          std::optional<std::filesystem::path> file);

  bool are_required() const { return !fixed_keys_.empty() || !operator_keys_.empty() || file_; }

  size_t count() const { return entries_.size(); }  // takes no lock: only for the thread that reloads

  bool has_several_tenants() const;

  // Reads the file again. If it throws, the old keys stay.
  void reload();

  // Constant-time: the duration reveals neither which key matches nor how nearly.
  std::optional<Caller> find(std::string_view key) const;

 private:
  struct Entry {
    // The SHA-256 of the key.
    std::string digest;
    Caller caller;
  };

  Entry make_entry(std::string_view key, std::string name, const std::string& tenant, bool is_operator);
  void read_file(const std::filesystem::path& file, std::vector<Entry>& entries);

  const std::vector<std::string> fixed_keys_;
  const std::vector<std::string> operator_keys_;
  const std::optional<std::filesystem::path> file_;
  std::map<std::string, TenantId> tenants_;  // never shrinks, so that no tenant inherits another's cache
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace samovar::server
