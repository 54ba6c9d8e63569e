// Dequantizes tensors to rows of floats, in parallel. It works in chunks of a few million weights, and drops the
// source's pages from memory as it goes. No result depends on the thread count.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/thread_team.h"
#include "models/gguf_view.h"

namespace samovar {

class TensorReader {
 public:
  struct Row {
    size_t index;              // within the part
    std::span<float> weights;  // [columns], with scales applied; the callback may change them
    float largest;             // the largest magnitude
    WeightReader& reader;      // the thread's own
  };
  struct Chunk {
    size_t row_count;
    float largest;
  };
  struct RowStats {
    float largest;
    double squares;  // the sum of the squared weights
  };

  TensorReader(const Checkpoint& source, size_t thread_count);

  // The rows in each chunk of a part, except perhaps the last.
  static size_t rows_in_chunk(const Weight& part);

  // `each_row` is called on any thread, and `after_chunk` on the caller's. Throws if a weight is a NaN or infinite.
  void read(const Weight& part, const std::function<void(const Row&)>& each_row,
            const std::function<void(const Chunk&)>& after_chunk);

  // Statistics for every row of every part, in order.
  std::vector<RowStats> measure(const GgufTensor& tensor);

 private:
  struct alignas(kCacheLine) ThreadState {
    WeightReader reader;
    std::vector<float> row;
    float largest = 0;  // in the current chunk
  };

  const Checkpoint& source_;
  ThreadTeam team_;
  std::vector<ThreadState> threads_;
};

}  // namespace samovar
