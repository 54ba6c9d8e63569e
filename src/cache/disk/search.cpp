#include "cache/disk/search.h"

#include <algorithm>

namespace samovar::disk {
namespace {

SearchResult find_pages(const Namespace& space, const KeyedText& text, size_t in_memory) {
  SearchResult found{.paged = in_memory};
  while (found.paged < text.size()) {
    const EntryKey wanted = text.key(Group::full, std::min(pages_for(found.paged + 1) * kPageTokens, text.size()));
    std::optional<EntryKey> stored = space.has(wanted) ? wanted : space.closest_to(wanted);
    const size_t end = stored ? wanted.first_slot + common_length(stored->text, wanted.text) : 0;
    if (!stored || end <= found.paged) break;
    found.entries.push_back(std::move(*stored));
    found.paged = end;
    if (end < wanted.end()) break;
  }
  return found;
}

// The greatest length in (least, most] that has a complete snapshot on disk, or 0.
size_t find_snapshot(const Namespace& space, const KeyedText& text, const CacheShape& shape, size_t least,
                     size_t most) {
  const auto is_stored = [&](const EntryKey& key) { return space.has(key); };
  for (size_t end = most; end > least; end = (end - 1) / kPageTokens * kPageTokens) {
    for (const EntryKey& last : space.prefixes_of(text.key(shape.has_states() ? Group::state : Group::window, end))) {
      if (last.end() > least && std::ranges::all_of(text.snapshot_keys(shape, last.end()), is_stored))
        return last.end();
    }
  }
  return 0;
}

}  // namespace

SearchResult find_text(const Namespace& space, const KeyedText& text, const CacheShape& shape, InMemory in_memory) {
  SearchResult found = find_pages(space, text, in_memory.paged);
  if (!shape.needs_snapshots()) {
    found.length = found.entries.empty() ? 0 : found.paged;
    return found;
  }
  found.length = find_snapshot(space, text, shape, in_memory.resumable, found.paged);
  std::erase_if(found.entries,
                [&](const EntryKey& page) { return std::max(page.first_slot, in_memory.paged) >= found.length; });
  if (found.length > 0) std::ranges::move(text.snapshot_keys(shape, found.length), std::back_inserter(found.entries));
  return found;
}

FileTime time_for(const EntryKey& key, FileTime time_of_use) {
  return time_of_use - std::chrono::microseconds(key.first_slot / kPageTokens);
}

std::vector<EntryKey> record_use_of(const Namespace& space, const KeyedText& text, const CacheShape& shape,
                                    size_t snapshot_length, FileTime time_of_use) {
  std::vector<EntryKey> keys;
  for (size_t end = kPageTokens; end <= text.size(); end += kPageTokens) keys.push_back(text.key(Group::full, end));
  if (snapshot_length > 0) std::ranges::move(text.snapshot_keys(shape, snapshot_length), std::back_inserter(keys));
  std::erase_if(keys, [&](const EntryKey& key) { return space.record_use(key, time_for(key, time_of_use)); });
  return keys;
}

}  // namespace samovar::disk
