#include "formats/tensor.h"

#include <numeric>

#include "base/sizes.h"
#include "base/strings.h"
#include "base/text_file.h"

namespace samovar {
namespace {

[[noreturn]] void fail_too_large(const Tensor& tensor) {
  fail("{}: tensor {} is larger than any file. The header is damaged; download the model again.", tensor.file,
       tensor.name);
}

uint64_t stored_size(const Tensor& tensor, const BlockFormat& format) {
  const uint64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (columns % format.weights != 0) {
    fail("{}: tensor {} has rows of {} weights, but {} stores blocks of {}. The file is damaged; download it again.",
         tensor.file, tensor.name, columns, format.name, format.weights);
  }
  uint64_t weights = 1;
  for (const uint64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(weights, extent, &weights)) fail_too_large(tensor);
  }
  uint64_t size = 0;
  if (__builtin_mul_overflow(weights / format.weights, format.bytes, &size)) fail_too_large(tensor);
  return size;
}

}  // namespace

uint64_t element_count(std::span<const uint64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies());
}

void locate_tensor(Tensor& tensor, const FileHead& file, uint64_t offset) {
  if (tensor.type) tensor.size = stored_size(tensor, format_of(*tensor.type));
  uint64_t end = 0;
  if (__builtin_add_overflow(offset, tensor.size, &end)) fail_too_large(tensor);
  if (end > file.size) {
    fail("{} ends at {}, but tensor {} needs {} more. The file is incomplete; download it again.", file.name,
         format_bytes(file.size), tensor.name, format_bytes(end - file.size));
  }
  if (file.bytes.size() == file.size) tensor.data = file.bytes.subspan(offset, tensor.size);
}

void fail_wrong_format(const FileHead& file, std::string_view expected) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  const std::string_view text = trimmed_start(without_byte_order_mark(bytes.substr(0, 256)));

  const auto refuse = [&](std::string_view what, std::string_view remedy) {
    fail("{} is {}, not a {} file. {}", file.name, what, expected, remedy);
  };
  if (file.size == 0) refuse("empty", "Download it again.");
  if (text.starts_with("version https://git-lfs")) {
    refuse("a Git LFS pointer", "Run 'git lfs pull', or download the model with 'samovar pull'.");
  }
  if (text.starts_with("<!") || text.starts_with("<html") || text.starts_with("<HTML") || text.starts_with("<?xml")) {
    refuse("a web page", "Download the file itself, or use 'samovar pull'.");
  }
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\x80\x02")) {
    refuse("a PyTorch or zip archive", "Use the model's safetensors or GGUF files.");
  }
  if (bytes.starts_with("lmgg") || bytes.starts_with("fmgg") || bytes.starts_with("tjgg")) {
    refuse("in the old GGML format", "Download a GGUF version of the model.");
  }
  fail("{} is not a {} file. Name a GGUF file, or a folder with config.json and safetensors files.", file.name,
       expected);
}

}  // namespace samovar
