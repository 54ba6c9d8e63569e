// Encodes tensors and appends them to a file, a few megabytes at a time.
#pragma once

#include <optional>
#include <vector>

#include "base/progress.h"
#include "convert/pending_file.h"
#include "convert/tensor_reader.h"
#include "formats/gguf_writer.h"
#include "models/gguf_view.h"

namespace samovar {

// A tensor, and what the file will hold of it.
struct Conversion {
  Conversion(GgufTensor tensor, BlockType type);

  GgufTensor source;
  GgufTensorHead head;
  bool copies = false;                       // the source's own blocks
  std::optional<GgufTensorHead> scale_head;  // for the tensor, each expert or each row; it follows the tensor
  std::vector<float> copied_scales;
};

class TensorWriter {
 public:
  // `file_size` is what the file will have in the end.
  TensorWriter(TensorReader& reader, PendingFile& file, uint64_t alignment, uint64_t file_size);

  // Throws if a weight is no finite number, or too large for its type.
  void write(const Conversion& conversion);

 private:
  std::vector<float> fp8_scales(const GgufTensor& tensor);
  void write_part(const Conversion& conversion, const Weight& part, std::span<const float> scales, size_t first_row);

  TensorReader& reader_;
  PendingFile& file_;
  uint64_t alignment_;
  std::vector<std::byte> blocks_;
  Progress progress_;
};

}  // namespace samovar
