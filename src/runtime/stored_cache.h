// A disk cache as its keeper sees it: without a model, and whatever the release or the settings that wrote it. Servers
// may use it meanwhile.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/storage.h"

namespace samovar {

// Where saved slots keep their state, within their folder, if there is no other cache.
constexpr const char* kCacheOfSlots = ".cache";

class StoredCache {
 public:
  // Throws if the folder or the key cannot be read, or if all entries are those of other keys.
  explicit StoredCache(const StorageOptions& options);

  struct Filter {
    std::optional<std::string> tenant;
    std::optional<std::string> model;  // its name or path, or the first eight or more digits of its weights' SHA-256
  };

  // The entries of one tenant under one set of conditions.
  struct Part {
    std::filesystem::path path;
    disk::Label label;
    bool is_labelled;  // if not, it may be anyone's, and passes every filter
    disk::Amount amount;
    std::optional<disk::FileTime> last_use;
  };

  // Throws if a label cannot be read, since that part may be another tenant's.
  std::vector<Part> list(const Filter& filter) const;

  // Reads every entry, and discards those that are damaged. Returns how many were, and 1 more for a missing label.
  size_t verify(const Part& part) const;

  // Also finishes a clearing that was interrupted.
  disk::Amount clear(const std::vector<Part>& parts) const;

  bool audit_is_broken() const { return audit_.is_broken(); }

 private:
  AuditLog audit_;
  disk::Statistics statistics_;
  disk::CacheFolder folder_;
};

}  // namespace samovar
