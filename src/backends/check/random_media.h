// Pictures for a test sequence: spans whose rows are seeded random numbers.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "plan/plan.h"

namespace samovar {

class RandomMedia {
 public:
  RandomMedia() = default;

  // Fills in each span's lag, and its rows with numbers of magnitude about `size`.
  RandomMedia(const Plan& plan, std::vector<MediaSpan> spans, float size = 1)
      : spans_(std::move(spans)), are_whole_(plan.needs_whole_spans()) {
    std::mt19937 random(1);
    size_t lag = 0;
    for (MediaSpan& span : spans_) {
      std::vector<float>& rows = rows_.emplace_back(span.count * plan.media_width + 1);  // never empty
      for (float& value : rows) value = std::normal_distribution<float>(0, size)(random);
      span.rows = rows.data();
      span.lag = lag;
      lag = span.lag_after();
    }
  }

  // A copy's spans would point to the rows of the original.
  RandomMedia(const RandomMedia&) = delete;
  RandomMedia& operator=(const RandomMedia&) = delete;

  std::span<const MediaSpan> spans() const { return spans_; }
  std::span<float> rows(size_t span) { return rows_[span]; }

  // The first place from `slot` on at which a run may end.
  size_t run_end_from(size_t slot) const {
    for (const MediaSpan& span : spans_) {
      if (are_whole_ && span.first_slot < slot && slot < span.end_slot()) return span.end_slot();
    }
    return slot;
  }

  // For another sequence of `length` slots, in which a run may end anywhere: a picture of one row in every third slot.
  std::vector<MediaSpan> single_rows(size_t length) const {
    std::vector<MediaSpan> singles;
    for (size_t slot = 0; slot < length && !spans_.empty(); slot += 3)
      singles.push_back({.first_slot = slot, .count = 1, .rows = spans_.back().rows});
    return singles;
  }

 private:
  std::vector<MediaSpan> spans_;
  std::vector<std::vector<float>> rows_;
  bool are_whole_ = false;
};

}  // namespace samovar
