#include "cache/disk/entry_file.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace samovar::disk {
namespace {

constexpr TokenId kNoToken{-1};  // pads the token box of a partly filled page

// The associated data for encryption.
std::string token_context(const std::string& name) { return "tokens " + name; }
std::string digest_context(const std::string& name) { return "digests " + name; }
std::string content_context(const std::string& name) { return "content " + name; }

// Takes a box off the front of `bytes`, and opens it.
std::optional<std::string> take_box(std::string_view& bytes, size_t content_size, const Secret& secret,
                                    std::string_view context) {
  const size_t size = box_size(content_size);
  if (bytes.size() < size) return std::nullopt;
  return secret.opened(std::string(std::exchange(bytes, bytes.substr(size)).substr(0, size)), context);
}

}  // namespace

std::span<std::byte> EntryFile::content() {
  return std::as_writable_bytes(content_box().subspan(kNonceBytes, size() - size_for(0, text_)));
}

std::string_view EntryFile::seal(const Secret& secret, const std::string& name) {
  if (is_sealed_) return bytes_;
  std::vector<TokenId> padded = text_.tokens;
  padded.resize(kPageTokens, kNoToken);
  std::string boxes = secret.sealed(bytes_of_tokens(padded), token_context(name));
  if (text_.view().has_media_rows()) boxes += secret.sealed(digest_table_of(text_), digest_context(name));
  std::ranges::copy(boxes, bytes_.begin());
  secret.seal(content_box(), content_context(name));
  is_sealed_ = true;
  return bytes_;
}

std::optional<CacheText> EntryFile::open_text(std::string_view bytes, const Secret& secret, const std::string& name) {
  const std::optional<std::string> tokens = take_box(bytes, kPageTokens * sizeof(TokenId), secret, token_context(name));
  if (!tokens) return std::nullopt;
  CacheText text{std::vector<TokenId>(kPageTokens)};
  std::memcpy(text.tokens.data(), tokens->data(), tokens->size());
  std::erase(text.tokens, kNoToken);
  if (!text.view().has_media_rows()) return text;

  const std::optional<std::string> table = take_box(bytes, kDigestTableBytes, secret, digest_context(name));
  if (!table) return std::nullopt;
  for (size_t slot = 0; slot < text.size(); ++slot) {
    MediaDigest digest;
    table->copy(digest.data(), digest.size(), slot * digest.size());
    if (digest != MediaDigest{}) text.media.push_back({slot, digest});
  }
  return text;
}

std::optional<EntryFile> EntryFile::open(std::string bytes, const Secret& secret, const std::string& name) {
  std::optional<CacheText> text = open_text(bytes, secret, name);
  if (!text) return std::nullopt;
  EntryFile file(std::move(*text), std::move(bytes));
  if (!secret.open(file.content_box(), content_context(name))) return std::nullopt;
  return file;
}

}  // namespace samovar::disk
