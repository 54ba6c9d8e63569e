#include "cache/disk/search.h"

#include <algorithm>

namespace samovar::disk {
namespace {

Finding find_pages(const Namespace& space, const KeyedText& text, size_t in_memory) {
  Finding finding{.paged = in_memory};
  while (finding.paged < text.size()) {
    const EntryKey wanted = text.key(Group::full, std::min(pages_for(finding.paged + 1) * kPageTokens, text.size()));
    std::optional<EntryKey> stored = space.has(wanted) ? wanted : space.closest_to(wanted);
    const size_t end = stored ? wanted.first_slot + common_length(stored->tokens, wanted.tokens) : 0;
    if (!stored || end <= finding.paged) break;
    finding.entries.push_back(std::move(*stored));
    finding.paged = end;
    if (end < wanted.end()) break;
  }
  return finding;
}

// The greatest length above `least`, and up to `most`, whose carry is there whole. 0 if there is none.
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

Finding find_text(const Namespace& space, const KeyedText& text, const CacheShape& shape, Known in_memory) {
  Finding finding = find_pages(space, text, in_memory.paged);
  if (!shape.needs_snapshots()) {
    finding.length = finding.entries.empty() ? 0 : finding.paged;
    return finding;
  }
  finding.length = find_snapshot(space, text, shape, in_memory.resumable, finding.paged);
  std::erase_if(finding.entries,
                [&](const EntryKey& page) { return std::max(page.first_slot, in_memory.paged) >= finding.length; });
  if (finding.length > 0)
    std::ranges::move(text.snapshot_keys(shape, finding.length), std::back_inserter(finding.entries));
  return finding;
}

FileTime time_for(const EntryKey& key, FileTime time_of_use) {
  return time_of_use - std::chrono::microseconds(key.first_slot / kPageTokens);
}

std::vector<EntryKey> note_use_of(const Namespace& space, const KeyedText& text, const CacheShape& shape,
                                  size_t snapshot_length, FileTime time_of_use) {
  std::vector<EntryKey> keys;
  for (size_t end = kPageTokens; end <= text.size(); end += kPageTokens) keys.push_back(text.key(Group::full, end));
  if (snapshot_length > 0) std::ranges::move(text.snapshot_keys(shape, snapshot_length), std::back_inserter(keys));
  std::erase_if(keys, [&](const EntryKey& key) { return space.note_use(key, time_for(key, time_of_use)); });
  return keys;
}

}  // namespace samovar::disk
