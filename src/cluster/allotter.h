// Divides things that come in whole units between ranks. What a rank misses of its share in one division counts
// towards the next, so that three units over two ranks go 2 + 1, and then 1 + 2.
#pragma once

#include <vector>

#include "cluster/piece.h"

namespace samovar::cluster {

constexpr size_t kUsualUnit = 32;  // a panel of rows, and the inputs that are rounded together

class Allotter {
 public:
  explicit Allotter(const std::vector<double>& shares);

  // A range for each rank, in order. They begin at multiples of `unit`, and may be empty.
  std::vector<Range> divide(size_t size, size_t unit) const;

  // `cost` is that of one index, in bytes.
  void account_for(const std::vector<Range>& division, double cost);

 private:
  std::vector<double> fractions_;
  std::vector<double> owed_;
};

}  // namespace samovar::cluster
