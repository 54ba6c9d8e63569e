// A tensor as a file stores it, and the first bytes of such a file.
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

// A mapped file, or as much of a remote file's start as has been fetched.
struct FileHead {
  std::string name;  // for messages
  std::span<const std::byte> bytes;
  uint64_t size = 0;  // of the whole file
};

// The header goes on beyond FileHead::bytes, inside the file. Fetch more and try again.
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
  std::optional<BlockType> type;  // nothing if unsupported; that is an error only once a model uses the tensor
  std::string type_name;
  std::vector<uint64_t> shape;      // outermost first, so a matrix is [rows, columns]
  uint64_t size = 0;                // in bytes
  std::span<const std::byte> data;  // empty if only the file's header is at hand
};

uint64_t element_count(std::span<const uint64_t> shape);

// Sets the size and data of a tensor that starts at `offset` in `file`. One of an unsupported type keeps the size that
// it has. Throws if the file cannot hold it.
void locate_tensor(Tensor& tensor, const FileHead& file, uint64_t offset);

// Throws an error that says what `file` is instead of a file of the `expected` format.
[[noreturn]] void fail_foreign_file(const FileHead& file, std::string_view expected);

}  // namespace samovar
