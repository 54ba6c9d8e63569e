// Where a rank keeps the weights that rank 0 has sent it: a file for each bundle, named by its SHA-256.
//
// Nothing else can enter it. It takes only the entries that it was opened for, at their sizes and with their hashes,
// and it is gone before the rank has a back end, and so before any user's tokens reach it.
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
  std::optional<std::filesystem::path> folder;  // without it, one among the user's caches
  uint64_t size = 64 * kGiB;
};

struct StoreEntry {
  std::string hash;
  uint64_t size;
};

class WeightStore {
 public:
  // Opens and verifies those of the entries that are there. Throws if all of them would not fit.
  WeightStore(const WeightStoreOptions& options, std::vector<StoreEntry> entries);

  std::vector<size_t> missing() const;

  // Removes what was used least recently to make room, and reads the missing entries, in order, portion by portion.
  // Other processes wait meanwhile. Returns all entries.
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
