// The bytes of an entry's file, which are encrypted boxes (see secret.h): the page's tokens, its digest table if it has
// one (see keyed_text.h), and the content. Each box opens only in its own role, and under the file's own name.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "cache/disk/keyed_text.h"

namespace samovar::disk {

class EntryFile {
  static constexpr size_t kTokenBoxBytes = box_size(kPageTokens * sizeof(TokenId));

 public:
  // A note has no text.
  explicit EntryFile(size_t content_size, CacheText text = {})
      : text_(std::move(text)), bytes_(size_for(content_size, text_), '\0') {}

  static size_t size_for(size_t content_size, const CacheText& text = {}) {
    return text_bytes(text) + box_size(content_size);
  }
  size_t size() const { return bytes_.size(); }
  std::span<std::byte> content();

  // Encrypts in place, and returns the file's bytes. Calling it again returns the same.
  std::string_view seal(const Secret& secret, const std::string& name);

  // These two return nothing if the bytes are not authentic. open_text() needs only the first kLongestText of them.
  static constexpr size_t kLongestText = kTokenBoxBytes + box_size(kDigestTableBytes);
  static std::optional<CacheText> open_text(std::string_view bytes, const Secret& secret, const std::string& name);
  static std::optional<EntryFile> open(std::string bytes, const Secret& secret, const std::string& name);

 private:
  EntryFile(CacheText text, std::string bytes) : text_(std::move(text)), bytes_(std::move(bytes)) {}

  static size_t text_bytes(TextView text) { return text.has_media_rows() ? kLongestText : kTokenBoxBytes; }
  std::span<char> content_box() { return std::span(bytes_).subspan(text_bytes(text_)); }

  CacheText text_;
  std::string bytes_;
  bool is_sealed_ = false;
};

}  // namespace samovar::disk
