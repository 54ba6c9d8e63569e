// What the GGUF and safetensors parsers share: the start of a file as their input, and tensors as their output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/block_type.h"

namespace samovar {

// The first bytes of a file: all of a mapped file, or as much of a remote file as has been fetched.
struct FileHead {
  std::string name;  // for messages
  std::span<const std::byte> bytes;
  uint64_t size = 0;  // of the whole file
};

// Thrown when the header continues beyond FileHead::bytes. The caller should fetch more of the file and try again.
class HeaderIncomplete : public Error {
 public:
  explicit HeaderIncomplete(const FileHead& file) : Error(file.name + " has a longer header."), name_(file.name) {}
  const std::string& file_name() const { return name_; }

 private:
  std::string name_;
};

struct Tensor {
  std::string name;
  std::string file;
  std::optional<BlockType> type;  // nullopt if unsupported, which is an error only if a model uses the tensor
  std::string type_name;
  std::vector<uint64_t> shape;      // outermost first, so a matrix is [rows, columns]
  uint64_t size = 0;                // in bytes
  std::span<const std::byte> data;  // empty if only the file's header is available
};

uint64_t element_count(std::span<const uint64_t> shape);

// Sets the size and data of a tensor that starts at `offset` in `file`. A tensor of an unsupported type keeps the size
// that the caller set. Throws if the tensor extends past the end of the file.
void locate_tensor(Tensor& tensor, const FileHead& file, uint64_t offset);

// For a file that is not in the `expected` format: throws an error that says what it is instead, such as a Git LFS
// pointer or a web page.
[[noreturn]] void fail_wrong_format(const FileHead& file, std::string_view expected);

}  // namespace samovar
