#include "cache/disk/keyed_text.h"

#include <bit>

namespace samovar::disk {

static_assert(std::endian::native == std::endian::little, "the format stores numbers as they lie in memory");

std::string_view bytes_of(std::span<const TokenId> tokens) {
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
}

Digest digest_of_salt(uint64_t salt) { return digest_of({reinterpret_cast<const char*>(&salt), sizeof salt}); }

Digest digest_after(const Digest& before, std::span<const TokenId> page) {
  return digest_of(std::string(view_of(before)).append(bytes_of(page)));
}

void KeyedText::append(std::span<const TokenId> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  for (size_t page = digests_.size() - 1; page < size() / kPageTokens; ++page)
    digests_.push_back(digest_after(digests_.back(), this->tokens().subspan(page * kPageTokens, kPageTokens)));
}

EntryKey KeyedText::key(Group group, size_t length) const {
  const size_t page = (length - 1) / kPageTokens;
  const std::span<const TokenId> own = tokens().first(length).subspan(page * kPageTokens);
  return {group, digests_[page], page * kPageTokens, {own.begin(), own.end()}};
}

std::vector<EntryKey> KeyedText::snapshot_keys(const CacheShape& shape, size_t length) const {
  std::vector<EntryKey> keys;
  for (size_t page = shape.first_window_page(length); shape.has_windows() && page < pages_for(length); ++page)
    keys.push_back(key(Group::window, std::min((page + 1) * kPageTokens, length)));
  if (shape.has_states()) keys.push_back(key(Group::state, length));
  return keys;
}

}  // namespace samovar::disk
