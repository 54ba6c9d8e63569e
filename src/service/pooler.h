// Gathers the hidden rows of one input into its result. Rows come in the order of their tokens, however the steps fall,
// so the result has the same bits in any batch.
#pragma once

#include <span>
#include <vector>

#include "engine/request.h"
#include "models/pooling.h"

namespace samovar {

class Pooler {
 public:
  explicit Pooler(Pooling pooling) : pooling_(pooling) {}

  // Has the request generate nothing, and show this the rows that it needs. This must outlive the request.
  void attach(Request& request);

  // Once the request has ended well: one row, or without pooling [token][dimension].
  std::vector<float> result() const;

 private:
  void add(std::span<const float> row);

  Pooling pooling_;
  std::vector<double> sums_;
  size_t row_count_ = 0;
};

// Scales it to length 1, unless it is all zeros.
void normalize(std::span<float> vector);

}  // namespace samovar
