// An in-memory index that finds the siblings with the longest common prefix with a page, without listing their folder
// each time. Conversations that diverge within the same page are all siblings, so there can be one for every
// conversation in the cache.
//
// Callers simply list a small folder. For a large one, this index keeps the siblings' hints in sorted order. It may be
// stale: a file that it names may be gone, and one from another process is unknown until the next listing. A larger
// folder is listed less often, so the amortized cost of a search is constant.
#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "cache/disk/entry_names.h"

namespace samovar::disk {

// The names in a folder, as far as it can be listed. Nothing if there are more than `most`.
std::optional<std::vector<std::string>> names_in(const std::filesystem::path& folder, size_t most = SIZE_MAX);

// Thread-safe. In each call, `folder` is the folder of the key's siblings.
class SiblingIndex {
 public:
  static constexpr size_t kFewNames = 64;  // a folder with at most this many names needs no index
  static constexpr size_t kMaxBytes = 8 * kMiB;

  // The siblings whose hints match the key's longest, best first. A hint has four bits, so among N siblings some match
  // by chance for log16(N) tokens. A true match shorter than that may be missed.
  std::vector<Sibling> closest_to(const std::filesystem::path& folder, const SiblingNames& names, const EntryKey& key);

  void add(const std::filesystem::path& folder, const EntryKey& key, const Sibling& sibling);
  void remove(const std::filesystem::path& folder, const EntryKey& key, const Sibling& sibling);

 private:
  struct SiblingSet {
    std::string id;
    std::set<Sibling> siblings;
    size_t searches_left = 0;  // before the folder is listed again
  };
  using SiblingSets = std::list<SiblingSet>;

  static SiblingSet list_siblings(const std::filesystem::path& folder, const SiblingNames& names, const EntryKey& key);
  SiblingSet* find(const std::string& id);
  void erase(SiblingSets::iterator set);
  void trim();

  std::mutex mutex_;
  SiblingSets by_use_;  // the least recent first
  std::map<std::string_view, SiblingSets::iterator> by_id_;
  size_t bytes_ = 0;
};

}  // namespace samovar::disk
