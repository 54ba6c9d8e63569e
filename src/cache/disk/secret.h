// All the cryptography of the disk cache, from libsodium: keyed BLAKE2b for names and key derivation, and
// XChaCha20-Poly1305 for authenticated encryption ("sealing").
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

// A box is a sealed message: a nonce, the ciphertext and an authentication tag.
constexpr size_t kNonceBytes = 24;
constexpr size_t kTagBytes = 16;
constexpr size_t box_size(size_t content) { return kNonceBytes + content + kTagBytes; }

class Secret {
 public:
  // The file may hold text or random bytes. White space around them does not count.
  static Secret from_file(const std::filesystem::path& file);

  // Writes a new key unless the file exists.
  static void make_file(const std::filesystem::path& file);

  // Derives a subkey. Subkeys for different purposes reveal nothing about each other.
  Secret derived(std::string_view purpose) const { return Secret(digest(purpose)); }

  // digest() is a keyed hash. name_for() is the first half of that hash, as 32 hexadecimal digits.
  Digest digest(std::string_view bytes) const;
  std::string name_for(std::string_view thing) const;

  // Encrypt and decrypt in place. `context` is the associated data: open() fails unless it is the same as in seal().
  void seal(std::span<char> box, std::string_view context) const;
  bool open(std::span<char> box, std::string_view context) const;

  std::string sealed(std::string_view content, std::string_view context) const;
  std::optional<std::string> opened(std::string box, std::string_view context) const;

  // XORs with a key stream, which both encrypts and decrypts, without authentication. Never reuse a nonce for different
  // content.
  std::string masked(std::string bytes, std::string nonce) const;

 private:
  explicit Secret(const Digest& key) : key_(key) {}

  Digest key_;
};

}  // namespace samovar::disk
