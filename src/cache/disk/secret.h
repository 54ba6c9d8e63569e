// All the cryptography of the disk cache, by libsodium: BLAKE2b to name things, XChaCha20-Poly1305 to seal them.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace samovar::disk {

using Digest = std::array<char, 32>;

inline std::string_view view_of(const Digest& digest) { return {digest.data(), digest.size()}; }
Digest digest_of(std::string_view bytes);

std::string hexadecimal(std::string_view bytes);
std::optional<std::string> from_hexadecimal(std::string_view digits);

// A box is a nonce, the content and a tag.
constexpr size_t kNonceBytes = 24;
constexpr size_t kTagBytes = 16;
constexpr size_t box_size(size_t content) { return kNonceBytes + content + kTagBytes; }

class Secret {
 public:
  // The file may hold text or random bytes. White space around them does not count.
  static Secret from_file(const std::filesystem::path& file);

  // Writes a new key unless the file exists.
  static void make_file(const std::filesystem::path& file);

  // Keys for different purposes say nothing about each other.
  Secret derived(std::string_view purpose) const { return Secret(digest(purpose)); }

  // A hash that only this key can connect with the bytes, and its first half in 32 hexadecimal digits.
  Digest digest(std::string_view bytes) const;
  std::string name_for(std::string_view thing) const;

  // In place. A box opens only in the context in which it was sealed.
  void seal(std::span<char> box, std::string_view context) const;
  bool open(std::span<char> box, std::string_view context) const;

  std::string sealed(std::string_view content, std::string_view context) const;
  std::optional<std::string> opened(std::string box, std::string_view context) const;

  // Encrypts and decrypts, without a tag. One nonce must always go with the same content.
  std::string masked(std::string bytes, std::string nonce) const;

 private:
  explicit Secret(const Digest& key) : key_(key) {}

  Digest key_;
};

}  // namespace samovar::disk
