// A disk cache as its keeper sees it: without a model, and whatever the release or the settings that wrote it. Servers
// may use it meanwhile.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/storage.h"

namespace samovar {

class StoredCache {
 public:
  // Throws if the folder or the key does not exist.
  explicit StoredCache(const StorageOptions& options);

  struct Filter {
    std::optional<std::string> tenant;
    std::optional<std::string> model;  // its name, or the first eight or more digits of its weights' SHA-256
  };

  // The entries of one tenant under one set of conditions.
  struct Part {
    std::filesystem::path path;
    disk::Label label;
    disk::Amount amount;
    std::optional<disk::FileTime> last_use;
  };
  std::vector<Part> list(const Filter& filter) const;

  // Reads every entry, and discards those that are damaged. Returns how many were.
  size_t verify(const Part& part) const;

  disk::Amount clear(const Part& part) const { return folder_.clear(part.path); }

  bool audit_is_broken() const { return audit_.is_broken(); }

 private:
  AuditLog audit_;
  disk::Ledger ledger_;
  disk::CacheFolder folder_;
};

}  // namespace samovar
