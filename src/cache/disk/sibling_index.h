// Finds the siblings that may agree longest with a page, without listing their folder each time. Conversations that
// part within the same page are all siblings, so there can be as many as the cache has conversations.
//
// A folder with few names is simply listed. For a crowded one, the siblings' hints are kept in order in memory. That
// is only a guide: a file that it names may be gone, and one from another process is unknown until the next listing.
// The larger a folder is, the more searches pass between its listings, so their cost for each search stays the same.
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

// Any thread may use it. In each call, `folder` is that of the key's siblings.
class SiblingIndex {
 public:
  static constexpr size_t kFewNames = 64;  // in a folder that is not crowded
  static constexpr size_t kMostBytes = 8 * kMiB;

  // Those whose hints agree longest with the key's, best first. A hint has four bits, so among N siblings some agree
  // by chance for log16(N) tokens. A true match that is shorter than that can be missing.
  std::vector<Sibling> closest_to(const std::filesystem::path& folder, const SiblingNames& names, const EntryKey& key);

  void add(const std::filesystem::path& folder, const EntryKey& key, const Sibling& sibling);
  void remove(const std::filesystem::path& folder, const EntryKey& key, const Sibling& sibling);

 private:
  struct Crowd {
    std::string id;
    std::set<Sibling> siblings;
    size_t searches_left = 0;  // before the folder is listed again
  };
  using Crowds = std::list<Crowd>;

  static Crowd list_crowd(const std::filesystem::path& folder, const SiblingNames& names, const EntryKey& key);
  Crowd* find(const std::string& id);
  void erase(Crowds::iterator crowd);
  void trim();

  std::mutex mutex_;
  Crowds by_use_;  // the least recent first
  std::map<std::string_view, Crowds::iterator> by_id_;
  size_t bytes_ = 0;
};

}  // namespace samovar::disk
