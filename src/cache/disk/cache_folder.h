// The folder of a disk cache, as one key sees it: FOLDER/KEY/SHELF/label, and entries in FOLDER/KEY/SHELF/XX/. Each key
// has a folder of its own, and nothing outside it is ever changed.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cache/disk/namespace.h"

namespace samovar::disk {

struct StoredFile {
  std::string path;  // a sweep holds all of them, and a path object takes several times the memory
  uint64_t size = 0;
  FileTime used;
};

class CacheFolder {
 public:
  CacheFolder(const std::filesystem::path& folder, const Secret& secret, Statistics& statistics);

  const std::filesystem::path& own_folder() const { return own_folder_; }
  size_t count_other_keys() const;

  // The other calls take what cannot be listed for empty. This one throws.
  void check_listable() const;

  std::filesystem::path path_for(const Label& label) const;
  std::vector<std::filesystem::path> namespace_paths() const;

  // Makes the shelf if it is missing. Throws if there can be no such shelf.
  std::shared_ptr<const Namespace> open(const Label& label, Lifetime lifetime) const;
  bool has_label(const Namespace& space) const;
  void write_label(const Namespace& space) const;

  // For a shelf of any conditions. Without a sound label, it has one that says "unknown".
  Namespace namespace_at(const std::filesystem::path& path) const;
  Label label_at(const std::filesystem::path& path) const;
  std::optional<Label> sound_label(const std::filesystem::path& space) const;

  // Nothing if it is missing or damaged. Throws if it cannot be read, which says nothing about its bytes.
  std::optional<Label> read_label(const std::filesystem::path& space) const;

  // Ends early once `stops` says so.
  static std::vector<StoredFile> entries_in(const std::filesystem::path& space,
                                            const std::function<bool()>& stops = {});

  // Throws if anything is left.
  Amount clear(const std::filesystem::path& space) const;

  // What killed processes have left behind.
  void remove_litter() const;

 private:
  std::filesystem::path own_folder_;
  Secret secret_;
  Statistics& statistics_;
  mutable SiblingIndex index_;  // outlasts the shelves, which last only as long as their requests
};

}  // namespace samovar::disk
