// Reads tensors as rows of floats on a team of threads. It takes a few megabytes at a time, and lets go of the source's
// memory behind it. No result depends on the thread count.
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
    size_t index;              // in the part
    std::span<float> weights;  // with their scales applied; they may be changed
    float largest;             // magnitude
    WeightReader& reader;      // the thread's own
  };
  struct Run {
    size_t row_count;
    float largest;
  };
  struct RowSize {
    float largest;
    double squares;
  };

  TensorReader(const Checkpoint& source, size_t thread_count);

  // Each run but a part's last has so many.
  static size_t rows_in_run(const Weight& part);

  // `each_row` is called on any thread, and `after_run` on the caller's. Throws if a weight is no finite number.
  void read(const Weight& part, const std::function<void(const Row&)>& each_row,
            const std::function<void(const Run&)>& after_run);

  // Of each row of each part.
  std::vector<RowSize> measure(const GgufTensor& tensor);

 private:
  struct alignas(kCacheLine) Member {
    WeightReader reader;
    std::vector<float> row;
    float largest = 0;  // in this run
  };

  const Checkpoint& source_;
  ThreadTeam team_;
  std::vector<Member> members_;
};

}  // namespace samovar
