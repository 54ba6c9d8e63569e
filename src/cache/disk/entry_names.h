// The file names of entries. They are the cache's only index on disk, and without the key they look random.
//
// Entries that follow the same tokens are siblings, and lie in the same one of 256 folders. Whoever has the key and
// those tokens can tell siblings from the rest by their names, and guess how far each agrees with a text.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "cache/disk/keyed_text.h"

namespace samovar::disk {

// What an entry's name says. In their order, siblings that begin alike lie together.
struct Sibling {
  std::array<uint8_t, kPageTokens / 2> hints{};  // four bits for each token, the earlier in a byte's upper half
  uint8_t token_count = 0;
  std::array<char, 16> id{};

  // Seldom more than the number of first tokens that they share, and never less.
  size_t most_in_common(const Sibling& other) const;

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
