#include "cache/disk/secret.h"

#include <fcntl.h>
#include <sodium.h>

#include "base/error.h"
#include "base/private_files.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "base/text_file.h"

namespace samovar::disk {
namespace {

static_assert(kNonceBytes == crypto_aead_xchacha20poly1305_ietf_NPUBBYTES &&
              kTagBytes == crypto_aead_xchacha20poly1305_ietf_ABYTES &&
              sizeof(Digest) == crypto_aead_xchacha20poly1305_ietf_KEYBYTES);

constexpr size_t kShortestKeyFile = 32;
constexpr size_t kLongestKeyFile = 4 * kKiB;

unsigned char* raw(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* raw(const char* bytes) { return reinterpret_cast<const unsigned char*>(bytes); }

void start_sodium() {
  static const bool kStarted = sodium_init() >= 0;
  if (!kStarted) fail("libsodium cannot start: the system has no source of random numbers.");
}

Digest blake2b(std::string_view bytes, std::string_view key) {
  start_sodium();
  Digest digest;
  crypto_generichash(raw(digest.data()), digest.size(), raw(bytes.data()), bytes.size(), raw(key.data()), key.size());
  return digest;
}

}  // namespace

Digest digest_of(std::string_view bytes) { return blake2b(bytes, {}); }

std::string hexadecimal(std::string_view bytes) {
  std::string digits(2 * bytes.size(), '\0');
  sodium_bin2hex(digits.data(), digits.size() + 1, raw(bytes.data()), bytes.size());
  return digits;
}

std::optional<std::string> from_hexadecimal(std::string_view digits) {
  std::string bytes(digits.size() / 2, '\0');
  if (sodium_hex2bin(raw(bytes.data()), bytes.size(), digits.data(), digits.size(), nullptr, nullptr, nullptr) != 0)
    return std::nullopt;
  return bytes;
}

Secret Secret::from_file(const std::filesystem::path& file) {
  const std::string content = OpenFile(file, O_RDONLY).read(kLongestKeyFile + 1);
  const std::string_view key = trimmed(without_byte_order_mark(content));
  // Random bytes may happen to begin or end with white space.
  if (content.size() < kShortestKeyFile || key.size() < kShortestKeyFile / 2 || content.size() > kLongestKeyFile) {
    fail("{} is no cache key, which has from {} to {} bytes. Make one with 'openssl rand -hex 32'.", file.string(),
         kShortestKeyFile, kLongestKeyFile);
  }
  return Secret(digest_of(key));
}

void Secret::make_file(const std::filesystem::path& file) {
  if (std::error_code ignored; std::filesystem::exists(file, ignored)) return;
  start_sodium();
  Digest key;
  randombytes_buf(key.data(), key.size());
  make_private_folders(file.parent_path());
  write_private_file(file, hexadecimal(view_of(key)) + '\n', {.replaces = false, .is_durable = true});
}

Digest Secret::digest(std::string_view bytes) const { return blake2b(bytes, view_of(key_)); }

std::string Secret::name_for(std::string_view thing) const { return hexadecimal(view_of(digest(thing)).substr(0, 16)); }

void Secret::seal(std::span<char> box, std::string_view context) const {
  unsigned char* nonce = raw(box.data());
  randombytes_buf(nonce, kNonceBytes);
  crypto_aead_xchacha20poly1305_ietf_encrypt(nonce + kNonceBytes, nullptr, nonce + kNonceBytes,
                                             box.size() - box_size(0), raw(context.data()), context.size(), nullptr,
                                             nonce, raw(key_.data()));
}

bool Secret::open(std::span<char> box, std::string_view context) const {
  unsigned char* nonce = raw(box.data());
  return box.size() >= box_size(0) &&
         crypto_aead_xchacha20poly1305_ietf_decrypt(nonce + kNonceBytes, nullptr, nullptr, nonce + kNonceBytes,
                                                    box.size() - kNonceBytes, raw(context.data()), context.size(),
                                                    nonce, raw(key_.data())) == 0;
}

std::string Secret::sealed(std::string_view content, std::string_view context) const {
  std::string box(box_size(content.size()), '\0');
  content.copy(box.data() + kNonceBytes, content.size());
  seal(box, context);
  return box;
}

std::optional<std::string> Secret::opened(std::string box, std::string_view context) const {
  if (!open(box, context)) return std::nullopt;
  return box.substr(kNonceBytes, box.size() - box_size(0));
}

std::string Secret::masked(std::string bytes, std::string nonce) const {
  nonce.resize(crypto_stream_xchacha20_NONCEBYTES);
  crypto_stream_xchacha20_xor(raw(bytes.data()), raw(bytes.data()), bytes.size(), raw(nonce.data()), raw(key_.data()));
  return bytes;
}

}  // namespace samovar::disk
