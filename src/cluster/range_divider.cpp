#include "cluster/range_divider.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace samovar::cluster {

RangeDivider::RangeDivider(const std::vector<double>& shares) : fractions_(shares), owed_(shares.size()) {
  const double total = std::reduce(shares.begin(), shares.end());
  for (double& fraction : fractions_) fraction /= total;
}

// The largest remainder method, except that a leftover unit goes first to the rank that is owed the most.
std::vector<Range> RangeDivider::divide(size_t size, size_t unit) const {
  constexpr double kNoise = 1e-9;
  size_t left = divide_up(size, unit);
  const auto unit_count = static_cast<double>(left);
  std::vector<size_t> counts;
  std::vector<double> remainders;
  for (const double fraction : fractions_) {
    counts.push_back(static_cast<size_t>(fraction * unit_count + kNoise));
    remainders.push_back(fraction * unit_count - static_cast<double>(counts.back()));
    left -= counts.back();
  }
  std::vector<size_t> by_priority(counts.size());
  std::iota(by_priority.begin(), by_priority.end(), 0);
  std::ranges::stable_sort(by_priority, std::greater(), [&](size_t rank) {
    return std::tuple(remainders[rank] > kNoise, std::round(owed_[rank]), remainders[rank]);
  });
  for (size_t i = 0; i < left; ++i) ++counts[by_priority[i]];

  std::vector<Range> division;
  for (size_t first = 0; const size_t count : counts) {
    division.push_back({first, std::min(first + count * unit, size)});
    first = division.back().end;
  }
  return division;
}

void RangeDivider::record(const std::vector<Range>& division, double cost) {
  const auto size = static_cast<double>(division.back().end);
  for (size_t rank = 0; rank < owed_.size(); ++rank)
    owed_[rank] += (fractions_[rank] * size - static_cast<double>(division[rank].size())) * cost;
}

}  // namespace samovar::cluster
