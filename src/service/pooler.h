// Pooling: reduces the hidden states of one input, a row for each token, to its embedding. Rows arrive in token order
// however the prefill is chunked, so the result has the same bits in any batch.
#pragma once

#include <span>
#include <vector>

#include "engine/request.h"
#include "models/pooling.h"

namespace samovar {

class Pooler {
 public:
  explicit Pooler(Pooling pooling) : pooling_(pooling) {}

  // Makes the request generate nothing, and pass the needed rows to this pooler, which must outlive the request.
  void attach(Request& request);

  // Valid once the request has succeeded: one row, or without pooling [token][dimension].
  std::vector<float> result() const;

 private:
  void add(std::span<const float> row);

  Pooling pooling_;
  std::vector<double> sums_;
  size_t row_count_ = 0;
};

// L2 normalization: scales the vector to length 1, unless it is all zeros.
void normalize(std::span<float> vector);

}  // namespace samovar
