// Lists, verifies and clears a disk cache, for `samovar cache`. It needs no model, and handles entries of any release
// and settings. Servers may use the cache at the same time.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/storage.h"

namespace samovar {

// The subfolder of --slot-save-path that holds the KV pages of saved slots when there is no --cache-dir.
constexpr const char* kSlotCacheFolder = ".cache";

class DiskCacheAdmin {
 public:
  // Throws if the folder or the key cannot be read, or if every entry was written with another key.
  explicit DiskCacheAdmin(const StorageOptions& options);

  struct Filter {
    std::optional<std::string> tenant;
    std::optional<std::string> model;  // its name or path, or the first eight or more digits of its weights' SHA-256
  };

  // One namespace: the entries of one tenant under one set of conditions (weights, cache types, hardware and so on).
  struct Part {
    std::filesystem::path path;
    disk::Label label;
    bool is_labelled;  // without a label the owner is unknown, so the part matches every filter
    disk::Amount amount;
    std::optional<disk::FileTime> last_use;
  };

  // Most recently used first. Throws if a label cannot be read, since that part may be another tenant's.
  std::vector<Part> list(const Filter& filter) const;

  // Reads every entry, and deletes the damaged ones. Returns their number, plus 1 if the label is missing or damaged.
  size_t verify(const Part& part) const;

  // Deletes these parts, and whatever an interrupted clear() has left behind.
  disk::Amount clear(const std::vector<Part>& parts) const;

  bool audit_is_broken() const { return audit_.is_broken(); }

 private:
  AuditLog audit_;
  disk::Statistics statistics_;
  disk::CacheFolder folder_;
};

}  // namespace samovar
