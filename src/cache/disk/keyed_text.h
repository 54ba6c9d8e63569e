// The keys of the disk cache. An entry is identified by its group and by all tokens up to its end. Earlier pages enter
// the key through a hash chain, so a key has a bounded size.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "cache/cache_shape.h"
#include "cache/disk/secret.h"

namespace samovar::disk {

// Identifies a page, which may be partly filled, or the recurrent states after its last token.
struct EntryKey {
  Group group = Group::full;
  Digest before{};  // the chained hash of the salt and of all earlier pages' tokens
  size_t first_slot = 0;
  std::vector<TokenId> tokens;  // from 1 to kPageTokens

  size_t end() const { return first_slot + tokens.size(); }
  bool operator==(const EntryKey&) const = default;
};

std::string_view bytes_of(std::span<const TokenId> tokens);
Digest digest_of_salt(uint64_t salt);
Digest digest_after(const Digest& before, std::span<const TokenId> page);

// A token sequence with the chained hash before each of its pages, from which its entries' keys are made.
class KeyedText {
 public:
  KeyedText(uint64_t salt, std::span<const TokenId> tokens) : digests_{digest_of_salt(salt)} { append(tokens); }

  void append(std::span<const TokenId> tokens);
  std::span<const TokenId> tokens() const { return tokens_; }
  size_t size() const { return tokens_.size(); }

  // The key of the entry that ends after `length` tokens. `length` must be at least 1.
  EntryKey key(Group group, size_t length) const;

  // The keys of the window pages and recurrent states that a sequence needs to resume after `length` tokens.
  std::vector<EntryKey> snapshot_keys(const CacheShape& shape, size_t length) const;

 private:
  std::vector<TokenId> tokens_;
  std::vector<Digest> digests_;  // [page]: the hash of everything before that page
};

}  // namespace samovar::disk
