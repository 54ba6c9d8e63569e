// Quantizes tensors and appends them to the output file, a few megabytes at a time.
#pragma once

#include <optional>
#include <vector>

#include "base/progress.h"
#include "convert/pending_file.h"
#include "convert/tensor_reader.h"
#include "formats/gguf_writer.h"
#include "models/gguf_view.h"

namespace samovar {

// A source tensor, and how the output file will store it.
struct Conversion {
  Conversion(GgufTensor tensor, BlockType type);

  GgufTensor source;
  GgufTensorInfo info;
  bool copies = false;                       // whether the source's blocks are copied as they are
  std::optional<GgufTensorInfo> scale_info;  // the scales that follow: one per tensor, expert or row
  std::vector<float> copied_scales;
};

class TensorWriter {
 public:
  // `file_size` is the file's final size, for the progress bar.
  TensorWriter(TensorReader& reader, PendingFile& file, uint64_t alignment, uint64_t file_size);

  // Throws if a weight is a NaN or infinite, or too large for its type.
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
