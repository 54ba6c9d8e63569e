#include "base/sha256.h"

#include <openssl/evp.h>

#include <array>

#include "base/error.h"

namespace samovar {

void Hasher::Deleter::operator()(evp_md_ctx_st* context) const { EVP_MD_CTX_free(context); }

Hasher::Hasher(const char* algorithm) : context_(EVP_MD_CTX_new()) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_get_digestbyname(algorithm), nullptr) != 1) {
    fail("OpenSSL does not offer {}. Check the system's OpenSSL configuration.", algorithm);
  }
}

Hasher Hasher::sha256() { return Hasher("SHA256"); }

Hasher Hasher::git_blob_sha1(uint64_t size) {
  Hasher hasher("SHA1");
  hasher.add("blob " + std::to_string(size) + '\0');
  return hasher;
}

void Hasher::add(std::string_view bytes) {
  ensure(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "a started digest takes bytes");
}

std::string Hasher::hex_digest() const {
  const std::unique_ptr<evp_md_ctx_st, Deleter> copy(EVP_MD_CTX_new());
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  ensure(copy && EVP_MD_CTX_copy_ex(copy.get(), context_.get()) == 1 &&
             EVP_DigestFinal_ex(copy.get(), digest.data(), &size) == 1,
         "a started digest can be finished");
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

std::string sha256_of(std::string_view bytes) {
  Hasher hasher = Hasher::sha256();
  hasher.add(bytes);
  return hasher.hex_digest();
}

}  // namespace samovar
