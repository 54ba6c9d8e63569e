#include "service/pooler.h"

#include <cmath>

namespace samovar {

// Last-token pooling needs no earlier rows, so it alone can skip a cached prefix.
void Pooler::attach(Request& request) {
  request.max_tokens = 0;
  request.logits_from = pooling_ == Pooling::last ? SIZE_MAX : 0;
  request.on_logits = [this](size_t /*slot*/, std::span<const float> row) { add(row); };
}

void Pooler::add(std::span<const float> row) {
  if (row_count_++ == 0 || pooling_ == Pooling::none) {
    sums_.insert(sums_.end(), row.begin(), row.end());
  } else if (pooling_ == Pooling::mean) {
    for (size_t i = 0; i < row.size(); ++i) sums_[i] += row[i];
  }
}

std::vector<float> Pooler::result() const {
  const double count = pooling_ == Pooling::mean ? static_cast<double>(row_count_) : 1;
  std::vector<float> values(sums_.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(sums_[i] / count);
  return values;
}

void normalize(std::span<float> vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (squares == 0) return;
  const double length = std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace samovar
