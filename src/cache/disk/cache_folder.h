// The folder layout of the disk cache: DIR/KEY/NAMESPACE/label, and entries in DIR/KEY/NAMESPACE/XX/. Each cache key
// has a folder of its own, and nothing outside that folder is ever changed.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cache/disk/namespace.h"

namespace samovar::disk {

struct StoredFile {
  std::string path;  // not a std::filesystem::path, which is several times larger; a sweep holds one for each file
  uint64_t size = 0;
  FileTime used;
};

class CacheFolder {
 public:
  CacheFolder(const std::filesystem::path& folder, const Secret& secret, Statistics& statistics);

  const std::filesystem::path& own_folder() const { return own_folder_; }
  size_t count_other_keys() const;

  // Throws if a folder cannot be listed. The other calls treat such a folder as empty.
  void check_listable() const;

  std::filesystem::path path_for(const Label& label) const;
  std::vector<std::filesystem::path> namespace_paths() const;

  // Creates the namespace's folder if it is missing. Throws if that fails.
  std::shared_ptr<const Namespace> open(const Label& label, Lifetime lifetime) const;
  bool has_label(const Namespace& space) const;
  void write_label(const Namespace& space) const;

  // These work on any namespace's folder. If its label is missing, damaged or unreadable, the first two use a label
  // that says "unknown", and valid_label() returns nothing.
  Namespace namespace_at(const std::filesystem::path& path) const;
  Label label_at(const std::filesystem::path& path) const;
  std::optional<Label> valid_label(const std::filesystem::path& space) const;

  // Returns nothing if the label is missing or damaged. Throws if it cannot be read, which does not imply damage.
  std::optional<Label> read_label(const std::filesystem::path& space) const;

  // Lists a namespace's entries. Ends early once `stops` returns true.
  static std::vector<StoredFile> entries_in(const std::filesystem::path& space,
                                            const std::function<bool()>& stops = {});

  // Removes a namespace, and returns how much it held. Throws if anything is left.
  Amount clear(const std::filesystem::path& space) const;

  // Removes the temporary files that killed processes have left behind.
  void remove_stale_temporaries() const;

 private:
  std::filesystem::path own_folder_;
  Secret secret_;
  Statistics& statistics_;
  mutable SiblingIndex index_;  // outlives the Namespace objects, which last only as long as their requests
};

}  // namespace samovar::disk
