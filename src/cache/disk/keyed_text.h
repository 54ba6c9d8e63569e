// What an entry of the disk cache is known by: its group, and all the tokens up to its end.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "cache/cache_shape.h"
#include "cache/disk/secret.h"

namespace samovar::disk {

// A page, which may be filled in part, or the states after its last token.
struct EntryKey {
  Group group = Group::full;
  Digest before{};  // of the salt and the tokens of all earlier pages
  size_t first_slot = 0;
  std::vector<TokenId> tokens;  // from 1 to kPageTokens

  size_t end() const { return first_slot + tokens.size(); }
  bool operator==(const EntryKey&) const = default;
};

std::string_view bytes_of(std::span<const TokenId> tokens);
Digest digest_of_salt(uint64_t salt);
Digest digest_after(const Digest& before, std::span<const TokenId> page);

class KeyedText {
 public:
  KeyedText(uint64_t salt, std::span<const TokenId> tokens) : digests_{digest_of_salt(salt)} { append(tokens); }

  void append(std::span<const TokenId> tokens);
  std::span<const TokenId> tokens() const { return tokens_; }
  size_t size() const { return tokens_.size(); }

  // Of the entry that ends after `length` tokens, at least one.
  EntryKey key(Group group, size_t length) const;

  // Of all that a sequence needs besides full pages to go on after `length` tokens.
  std::vector<EntryKey> snapshot_keys(const CacheShape& shape, size_t length) const;

 private:
  std::vector<TokenId> tokens_;
  std::vector<Digest> digests_;  // of what comes before each page
};

}  // namespace samovar::disk
