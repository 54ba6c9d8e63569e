#include "cache/disk/sibling_index.h"

#include <dirent.h>
#include <fmt/core.h>

#include <memory>

namespace samovar::disk {
namespace {

constexpr size_t kMaxCandidates = 16;  // the caller reads a file for each
constexpr size_t kNamesListedForEachSearch = 16;
constexpr size_t kSiblingBytes = sizeof(Sibling) + 48;  // with its node in the set
constexpr size_t kSetBytes = 512;
constexpr size_t kMaxSetSize = SiblingIndex::kMaxBytes / 2 / kSiblingBytes;

std::string set_id(const std::filesystem::path& folder, const EntryKey& key) {
  return fmt::format("{}{}{}", index_of(key.group), view_of(key.before), folder.native());
}

// The common prefix with `wanted` shrinks with the distance in sort order, so this merges outwards in both directions.
std::vector<Sibling> neighbours_in(const std::set<Sibling>& siblings, const Sibling& wanted) {
  std::vector<Sibling> neighbours;
  auto after = siblings.lower_bound(wanted);
  auto before = std::make_reverse_iterator(after);
  while (neighbours.size() < kMaxCandidates) {
    const size_t above = after == siblings.end() ? 0 : after->max_common_length(wanted);
    const size_t below = before == siblings.rend() ? 0 : before->max_common_length(wanted);
    if (above == 0 && below == 0) break;
    neighbours.push_back(above >= below ? *after++ : *before++);
  }
  return neighbours;
}

}  // namespace

std::optional<std::vector<std::string>> names_in(const std::filesystem::path& folder, size_t most) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) return names;
  while (const dirent* entry = readdir(listing.get())) {
    if (entry->d_name[0] == '.') continue;
    if (names.size() == most) return std::nullopt;
    names.emplace_back(entry->d_name);
  }
  return names;
}

SiblingIndex::SiblingSet SiblingIndex::list_siblings(const std::filesystem::path& folder, const SiblingNames& names,
                                                     const EntryKey& key) {
  const std::vector<std::string> listed = names_in(folder).value_or(std::vector<std::string>());
  SiblingSet set{set_id(folder, key), {}, listed.size() / kNamesListedForEachSearch};
  for (const std::string& name : listed) {
    if (set.siblings.size() == kMaxSetSize) break;
    if (const std::optional<Sibling> sibling = names.sibling_named(name, key.group)) set.siblings.insert(*sibling);
  }
  return set;
}

SiblingIndex::SiblingSet* SiblingIndex::find(const std::string& id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return nullptr;
  by_use_.splice(by_use_.end(), by_use_, found->second);
  return &*found->second;
}

void SiblingIndex::erase(SiblingSets::iterator set) {
  bytes_ -= kSetBytes + set->siblings.size() * kSiblingBytes;
  by_id_.erase(set->id);
  by_use_.erase(set);
}

void SiblingIndex::trim() {
  while (bytes_ > kMaxBytes) erase(by_use_.begin());
}

std::vector<Sibling> SiblingIndex::closest_to(const std::filesystem::path& folder, const SiblingNames& names,
                                              const EntryKey& key) {
  const Sibling wanted = names.sibling_for(key);
  const std::string id = set_id(folder, key);
  std::unique_lock lock(mutex_);
  if (SiblingSet* known = find(id); known != nullptr && known->searches_left > 0) {
    --known->searches_left;
    return neighbours_in(known->siblings, wanted);
  }
  lock.unlock();  // searches in other folders need not wait for this listing
  SiblingSet listed = list_siblings(folder, names, key);
  lock.lock();
  if (const auto old = by_id_.find(id); old != by_id_.end()) erase(old->second);
  const auto set = by_use_.insert(by_use_.end(), std::move(listed));
  bytes_ += kSetBytes + set->siblings.size() * kSiblingBytes;
  by_id_.emplace(set->id, set);
  trim();
  return neighbours_in(set->siblings, wanted);
}

void SiblingIndex::add(const std::filesystem::path& folder, const EntryKey& key, const Sibling& sibling) {
  const std::lock_guard lock(mutex_);
  SiblingSet* set = find(set_id(folder, key));
  if (set == nullptr) return;
  std::set<Sibling>& siblings = set->siblings;
  const auto [place, is_new] = siblings.insert(sibling);
  if (!is_new) return;
  if (siblings.size() > kMaxSetSize) {  // the new one is the likeliest to be asked for
    siblings.erase(place == siblings.begin() ? std::next(place) : std::prev(place));
    return;
  }
  bytes_ += kSiblingBytes;
  trim();
}

void SiblingIndex::remove(const std::filesystem::path& folder, const EntryKey& key, const Sibling& sibling) {
  const std::lock_guard lock(mutex_);
  if (SiblingSet* set = find(set_id(folder, key))) bytes_ -= set->siblings.erase(sibling) * kSiblingBytes;
}

}  // namespace samovar::disk
