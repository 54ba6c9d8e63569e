// The checksums by which files are named and verified: SHA-256, and the SHA-1 that git gives a file's content.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace samovar {

class MappedFile;
class Progress;

class Hasher {
 public:
  static Hasher sha256();
  // Git hashes a file's size before its bytes.
  static Hasher git_blob_sha1(uint64_t size);

  void add(std::string_view bytes);
  // Adds a whole file, and drops its pages from memory as it goes. `progress` counts bytes, starting from `done`.
  void add_file(const MappedFile& file, Progress& progress, uint64_t done = 0);
  // The digest of everything added so far, in lower-case hexadecimal. More may be added afterwards.
  std::string hex_digest() const;

 private:
  struct Deleter {
    void operator()(evp_md_ctx_st* context) const;
  };

  explicit Hasher(const char* algorithm);

  std::unique_ptr<evp_md_ctx_st, Deleter> context_;
};

// In lower-case hexadecimal.
std::string sha256_of(std::string_view bytes);

}  // namespace samovar
