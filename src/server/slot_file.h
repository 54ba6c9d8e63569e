// The file of a saved slot, encrypted and bound to its tenant. It holds tokens and no KV cache, so it is small, and
// stays valid when kernels or settings change.
#pragma once

#include <filesystem>
#include <string>

#include "runtime/storage.h"
#include "server/request_history.h"

namespace samovar::server {

class SlotFile {
 public:
  // Throws unless the name is a plain file name.
  SlotFile(const std::filesystem::path& folder, const std::string& name, const disk::Secret& secret,
           const disk::Tenant& tenant);

  // Throws a 409 if the file exists, and is neither this tenant's nor a slot of llama-server's.
  void check_replaceable() const;

  // Returns the file's size.
  size_t write(const SlotText& text, const Tokenizer& tokenizer) const;

  struct Content {
    SlotText text;
    size_t bytes;
  };
  // Throws unless this tenant saved the file, and its tokens still spell the same text.
  Content read(const Tokenizer& tokenizer) const;

 private:
  std::optional<std::string> read_bytes() const;
  std::optional<std::string> decrypted(const std::string& bytes) const;

  std::filesystem::path path_;
  disk::Secret secret_;
  std::string context_;
};

}  // namespace samovar::server
