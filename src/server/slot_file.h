// A saved slot. It holds tokens and no cached state, so it is small, and outlasts any change of kernels or settings.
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

  // Throws unless it is this tenant's, and its tokens mean what they meant.
  struct Content {
    SlotText text;
    size_t bytes;
  };
  Content read(const Tokenizer& tokenizer) const;

 private:
  std::optional<std::string> read_bytes() const;
  std::optional<std::string> opened(const std::string& bytes) const;

  std::filesystem::path path_;
  disk::Secret secret_;
  std::string context_;
};

}  // namespace samovar::server
