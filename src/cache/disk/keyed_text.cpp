#include "cache/disk/keyed_text.h"

#include <bit>

namespace samovar::disk {

static_assert(std::endian::native == std::endian::little, "the format stores numbers as they lie in memory");

std::string digest_table_of(TextView page) {
  std::string table;
  for (size_t slot = 0; slot < kPageTokens; ++slot) table += view_of(page.digest_at(slot));
  return table;
}

std::string_view bytes_of_tokens(std::span<const TokenId> tokens) {
  return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
}

std::string bytes_of(TextView page) {
  return std::string(bytes_of_tokens(page.tokens())) + (page.has_media_rows() ? digest_table_of(page) : "");
}

Digest digest_of_salt(uint64_t salt) { return digest_of({reinterpret_cast<const char*>(&salt), sizeof salt}); }

Digest digest_after(const Digest& before, TextView page) {
  return digest_of(std::string(view_of(before)).append(bytes_of(page)));
}

void KeyedText::append(TextView text) {
  text_.append(text);
  for (size_t page = digests_.size() - 1; page < size() / kPageTokens; ++page)
    digests_.push_back(digest_after(digests_.back(), text_.view().from(page * kPageTokens).first(kPageTokens)));
}

EntryKey KeyedText::key(Group group, size_t length) const {
  const size_t page = (length - 1) / kPageTokens;
  const TextView own = text().first(length).from(page * kPageTokens);
  return {group, digests_[page], page * kPageTokens, CacheText::copy_of(own)};
}

std::vector<EntryKey> KeyedText::snapshot_keys(const CacheShape& shape, size_t length) const {
  std::vector<EntryKey> keys;
  for (size_t page = shape.first_window_page(length); shape.has_windows() && page < pages_for(length); ++page)
    keys.push_back(key(Group::window, std::min((page + 1) * kPageTokens, length)));
  if (shape.has_states()) keys.push_back(key(Group::state, length));
  return keys;
}

}  // namespace samovar::disk
