// What identifies a sequence in the caches: its tokens, and the digest of each picture in it. All pictures have the
// same token in their slots (see plan/media_span.h), so two texts with different pictures in the same slots part
// at the pictures' first row.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "plan/media_span.h"

namespace samovar {

using MediaDigest = std::array<char, 32>;

struct MediaStart {
  size_t slot = 0;  // of the picture's first row
  MediaDigest digest{};

  bool operator==(const MediaStart&) const = default;
};

// A range of a text's slots, which it counts from 0. Like std::span, it owns nothing.
class TextView {
 public:
  TextView(std::span<const TokenId> tokens, std::span<const MediaStart> media) : TextView(tokens, media, 0) {}

  std::span<const TokenId> tokens() const { return tokens_; }
  size_t size() const { return tokens_.size(); }
  bool empty() const { return tokens_.empty(); }
  bool has_media_rows() const { return std::ranges::any_of(tokens_, is_media_token); }

  // The pictures that start in the range.
  size_t media_count() const { return media_.size(); }
  MediaStart media(size_t index) const { return {media_[index].slot - offset_, media_[index].digest}; }

  // All zeros unless a picture starts at the slot.
  MediaDigest digest_at(size_t slot) const {
    const size_t index = count_before(slot);
    return index < media_count() && media(index).slot == slot ? media_[index].digest : MediaDigest{};
  }

  TextView first(size_t count) const { return {tokens_.first(count), media_.first(count_before(count)), offset_}; }
  TextView from(size_t slot) const {
    return {tokens_.subspan(slot), media_.subspan(count_before(slot)), offset_ + slot};
  }

 private:
  TextView(std::span<const TokenId> tokens, std::span<const MediaStart> media, size_t offset)
      : tokens_(tokens), media_(media), offset_(offset) {}

  size_t count_before(size_t slot) const {
    return std::ranges::lower_bound(media_, offset_ + slot, {}, &MediaStart::slot) - media_.begin();
  }

  std::span<const TokenId> tokens_;
  std::span<const MediaStart> media_;
  size_t offset_;  // the range's first slot in the whole text, from whose start `media_` counts
};

struct CacheText {
  std::vector<TokenId> tokens;
  std::vector<MediaStart> media;  // in order

  static CacheText copy_of(TextView view) {
    CacheText text;
    text.append(view);
    return text;
  }

  TextView view() const { return {tokens, media}; }
  operator TextView() const { return view(); }
  size_t size() const { return tokens.size(); }

  void append(TextView more) {
    for (size_t i = 0; i < more.media_count(); ++i)
      media.push_back({size() + more.media(i).slot, more.media(i).digest});
    tokens.insert(tokens.end(), more.tokens().begin(), more.tokens().end());
  }

  bool operator==(const CacheText&) const = default;
};

inline size_t common_length(std::span<const TokenId> left, std::span<const TokenId> right) {
  return std::ranges::mismatch(left, right).in1 - left.begin();
}

inline size_t common_length(TextView left, TextView right) {
  size_t same = 0;
  while (same < std::min(left.media_count(), right.media_count()) && left.media(same) == right.media(same)) ++same;
  const auto up_to_next_picture = [&](TextView text) {
    return text.tokens().first(same < text.media_count() ? text.media(same).slot : text.size());
  };
  return common_length(up_to_next_picture(left), up_to_next_picture(right));
}

// The lexicographic order of texts.
inline bool precedes(TextView left, TextView right) {
  const size_t slot = common_length(left, right);
  if (slot == left.size() || slot == right.size()) return left.size() < right.size();
  if (left.tokens()[slot] != right.tokens()[slot]) return left.tokens()[slot] < right.tokens()[slot];
  return left.digest_at(slot) < right.digest_at(slot);
}

}  // namespace samovar
