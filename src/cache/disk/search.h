// Questions about a whole text, which take many of a shelf's entries to answer.
#pragma once

#include <vector>

#include "cache/disk/namespace.h"

namespace samovar::disk {

// What memory has of a text.
struct Known {
  size_t paged = 0;      // tokens that have full pages
  size_t resumable = 0;  // the most of those that a sequence can skip
};

struct Finding {
  size_t paged = 0;               // in memory or on disk
  size_t length = 0;              // from which a sequence can go on; 0 unless that is more than memory offers
  std::vector<EntryKey> entries;  // that it needs for that: full pages in order, and then the carry
  bool met_damage = false;
};

Finding find_text(const Namespace& space, const KeyedText& text, const CacheShape& shape, Known in_memory);

// Deeper entries count as a little older, so that a text is evicted from its end.
FileTime time_for(const EntryKey& key, FileTime time_of_use);

// Notes the use of the text's whole pages, and of the carry after `snapshot_length` tokens unless that is 0. Returns
// those that the shelf lacks.
std::vector<EntryKey> note_use_of(const Namespace& space, const KeyedText& text, const CacheShape& shape,
                                  size_t snapshot_length, FileTime time_of_use);

}  // namespace samovar::disk
