// The file names of entries. They are the cache's only index, and without the key they look random.
//
// Entries that follow the same tokens are siblings, and lie in the same one of 256 folders. Whoever has the key and
// those tokens can tell siblings from the rest by their names, and guess how far each agrees with a text.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cache/disk/keyed_text.h"

namespace samovar::disk {

class SiblingNames {
 public:
  SiblingNames(const Secret& secret, const Digest& before);

  std::string folder() const { return secret_.name_for("folder").substr(0, 2); }
  std::string name_of(const EntryKey& key) const;

  struct Guess {
    size_t token_count;
    size_t most_in_common;  // seldom more than the truth, and never less
  };

  // Nothing unless the name is that of a sibling in the key's group.
  std::optional<Guess> compare(std::string_view name, const EntryKey& key) const;

 private:
  Secret secret_;
};

}  // namespace samovar::disk
