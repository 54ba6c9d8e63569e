// Divides a dimension that comes in whole units, such as heads or quantization blocks, among ranks in proportion to
// their shares. A rank that gets less than its share in one division is preferred in the next, so that three units over
// two ranks go 2 + 1, and then 1 + 2.
#pragma once

#include <vector>

#include "cluster/piece.h"

namespace samovar::cluster {

constexpr size_t kShardAlignment = 32;  // a panel of a matrix's rows, and a block of quantized activations

class RangeDivider {
 public:
  explicit RangeDivider(const std::vector<double>& shares);

  // Divides [0, size) into a range for each rank, in order. Ranges begin at multiples of `unit`, and may be empty.
  std::vector<Range> divide(size_t size, size_t unit) const;

  // Adds a division's rounding to what each rank is owed. `cost` is the bytes of weights that one index stands for.
  void record(const std::vector<Range>& division, double cost);

 private:
  std::vector<double> fractions_;  // each rank's share; they add up to 1
  std::vector<double> owed_;       // the bytes by which each rank is below its share so far
};

}  // namespace samovar::cluster
