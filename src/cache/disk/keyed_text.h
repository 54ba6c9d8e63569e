// The keys of the disk cache. An entry is identified by its group and by all text up to its end. Earlier pages enter
// the key through a hash chain, so a key has a bounded size.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cache/cache_shape.h"
#include "cache/cache_text.h"
#include "cache/disk/secret.h"

namespace samovar::disk {

// Identifies a page, which may be partly filled, or the recurrent states after its last token.
struct EntryKey {
  Group group = Group::full;
  Digest before{};  // the chained hash of the salt and of all earlier pages' text
  size_t first_slot = 0;
  CacheText text;  // from 1 to kPageTokens tokens

  size_t end() const { return first_slot + text.size(); }
  bool operator==(const EntryKey&) const = default;
};

// A page's digest table has TextView::digest_at() for each of kPageTokens slots.
constexpr size_t kDigestTableBytes = kPageTokens * sizeof(MediaDigest);
std::string digest_table_of(TextView page);
std::string_view bytes_of_tokens(std::span<const TokenId> tokens);

// What is hashed of a page: its tokens, and its digest table if it has a picture's rows.
std::string bytes_of(TextView page);

Digest digest_of_salt(uint64_t salt);
Digest digest_after(const Digest& before, TextView page);

// A text with the chained hash before each of its pages, from which its entries' keys are made.
class KeyedText {
 public:
  KeyedText(uint64_t salt, TextView text) : digests_{digest_of_salt(salt)} { append(text); }

  void append(TextView text);
  TextView text() const { return text_; }
  size_t size() const { return text_.size(); }

  // The key of the entry that ends after `length` tokens. `length` must be at least 1.
  EntryKey key(Group group, size_t length) const;

  // The keys of the window pages and recurrent states that a sequence needs to resume after `length` tokens.
  std::vector<EntryKey> snapshot_keys(const CacheShape& shape, size_t length) const;

 private:
  CacheText text_;
  std::vector<Digest> digests_;  // [page]: the hash of everything before that page
};

}  // namespace samovar::disk
