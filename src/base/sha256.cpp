#include "base/sha256.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/progress.h"
#include "base/sizes.h"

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

void Hasher::add_file(const MappedFile& file, Progress& progress, uint64_t done) {
  progress.update(done);
  for (std::span<const std::byte> rest = file.bytes(); !rest.empty();) {
    const std::span<const std::byte> piece = rest.first(std::min(rest.size(), 4 * kMiB));
    add({reinterpret_cast<const char*>(piece.data()), piece.size()});
    file.release(piece);
    rest = rest.subspan(piece.size());
    done += piece.size();
    progress.update(done);
  }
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
