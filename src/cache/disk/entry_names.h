// The file names of entries. They are the cache's only index on disk, and without the key they look random.
//
// Entries that follow the same prefix are siblings, and are stored in the same one of 256 folders. With the key and
// that prefix, the names alone show which files are siblings, and roughly how many tokens each shares with a given
// page.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "cache/disk/keyed_text.h"

namespace samovar::disk {

// The decoded name of an entry. The sort order puts siblings with a common prefix next to each other.
struct Sibling {
  std::array<uint8_t, kPageTokens / 2> hints{};  // a 4-bit rolling hash per token; the earlier is the high nibble
  uint8_t token_count = 0;
  std::array<char, 16> id{};

  // An upper bound on the length of the two entries' common prefix, which is usually exact.
  size_t max_common_length(const Sibling& other) const;

  auto operator<=>(const Sibling&) const = default;  // NOLINT(modernize-use-nullptr): about generated code
};

class SiblingNames {
 public:
  SiblingNames(const Secret& secret, const Digest& before);

  std::string folder() const { return secret_.name_for("folder").substr(0, 2); }

  Sibling sibling_for(const EntryKey& key) const;
  std::string name_of(const Sibling& sibling, Group group) const;
  std::string name_of(const EntryKey& key) const { return name_of(sibling_for(key), key.group); }

  // Nothing unless the name is that of a sibling in the group.
  std::optional<Sibling> sibling_named(std::string_view name, Group group) const;

 private:
  Secret secret_;
  Secret mask_;
};

}  // namespace samovar::disk
