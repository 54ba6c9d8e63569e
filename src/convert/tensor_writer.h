// Encodes tensors and appends them to a file, a few megabytes at a time. The bytes do not depend on the thread count.
#pragma once

#include <optional>
#include <vector>

#include "base/progress.h"
#include "base/thread_team.h"
#include "convert/pending_file.h"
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
  // `weight_count` is that of all tensors to come.
  TensorWriter(const Checkpoint& source, PendingFile& file, uint64_t alignment, size_t thread_count,
               uint64_t weight_count);

  // Throws if a weight is no finite number, or too large for its type.
  void write(const Conversion& conversion);

 private:
  struct alignas(kCacheLine) Member {
    WeightReader reader;
    std::vector<float> row;
    float largest = 0;  // magnitude so far; infinite after a NaN

    void read(const Weight& part, size_t index);
  };

  template <class EachRow, class AfterRows>
  void for_rows(const Weight& part, EachRow each_row, AfterRows after_rows);
  float take_largest();
  std::vector<float> fp8_scales(const Conversion& conversion);
  void write_part(const Conversion& conversion, const Weight& part, std::span<const float> scales, size_t first_row);
  void write_floats(std::span<const float> values);

  const Checkpoint& source_;
  PendingFile& file_;
  uint64_t alignment_;
  ThreadTeam team_;
  std::vector<Member> members_;
  std::vector<std::byte> blocks_;
  Progress progress_;
  uint64_t weights_done_ = 0;
};

}  // namespace samovar
