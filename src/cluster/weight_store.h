// The folder in which a rank keeps the weights that rank 0 has sent it: a file for each bundle, named by its SHA-256.
//
// Nothing but weights can be written there. A WeightStore accepts only the entries that it was opened for, with their
// sizes and hashes. It is destroyed before the rank has a back end, and so before any user's tokens reach the rank.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/mapped_file.h"
#include "base/sizes.h"
#include "cluster/link.h"

namespace samovar::cluster {

struct WeightStoreOptions {
  std::optional<std::filesystem::path> folder;  // by default, in the user's cache folder
  uint64_t size = 64 * kGiB;                    // the most that all stored bundles may take
};

struct StoreEntry {
  std::string hash;
  uint64_t size;
};

class WeightStore {
 public:
  // Opens and verifies the entries that are already stored. Throws if the entries together exceed the size limit.
  WeightStore(const WeightStoreOptions& options, std::vector<StoreEntry> entries);

  std::vector<size_t> missing() const;  // indices of the entries that are absent or damaged

  // Evicts the least recently used bundles to make room, and writes the missing entries, in order, from the bytes of
  // `next_portion`. The folder is locked against other processes meanwhile. Returns the files of all entries.
  std::vector<std::unique_ptr<MappedFile>> complete(const std::function<Bytes()>& next_portion) &&;

 private:
  std::filesystem::path path_of(const StoreEntry& entry) const;
  std::unique_ptr<MappedFile> find(const StoreEntry& entry) const;
  void make_room() const;
  void write(const StoreEntry& entry, const std::function<Bytes()>& next_portion) const;

  std::filesystem::path folder_;
  uint64_t size_;
  std::vector<StoreEntry> entries_;
  std::vector<std::unique_ptr<MappedFile>> files_;  // null where missing
};

}  // namespace samovar::cluster
