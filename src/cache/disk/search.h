// Operations on a whole token sequence in a namespace: finding its longest stored prefix, and recording its use.
#pragma once

#include <vector>

#include "cache/disk/namespace.h"

namespace samovar::disk {

// How much of a sequence the prefix cache in memory has.
struct InMemory {
  size_t paged = 0;      // the length of the prefix that has full-attention pages
  size_t resumable = 0;  // how much of it can be skipped; less if the model needs a snapshot
};

struct SearchResult {
  size_t paged = 0;               // the length of the prefix that has full-attention pages, in memory or on disk
  size_t length = 0;              // the length from which the sequence can resume; 0 unless that beats memory
  std::vector<EntryKey> entries;  // what to read for that: full-attention pages in order, then the snapshot
  bool met_damage = false;
};

SearchResult find_text(const Namespace& space, const KeyedText& text, const CacheShape& shape, InMemory in_memory);

// The time of use to store for an entry. Later pages count as slightly older, so a sequence is evicted from its end.
FileTime time_for(const EntryKey& key, FileTime time_of_use);

// Records the use of the sequence's whole pages, and of the snapshot at `snapshot_length` unless that is 0. Returns the
// keys that the namespace lacks.
std::vector<EntryKey> record_use_of(const Namespace& space, const KeyedText& text, const CacheShape& shape,
                                    size_t snapshot_length, FileTime time_of_use);

}  // namespace samovar::disk
