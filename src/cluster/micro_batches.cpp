#include "cluster/micro_batches.h"

#include <algorithm>

namespace samovar::cluster {
namespace {

// Removes the first `count` tokens from `rest`, and returns them as a run of their own.
Run take_front(Run& rest, size_t count) {
  Run front = rest;
  front.tokens = rest.tokens.first(count);
  rest.tokens = rest.tokens.subspan(count);
  rest.first_slot += count;
  rest.output_count = std::min(rest.output_count, rest.tokens.size());
  front.output_count -= rest.output_count;
  const auto later = std::ranges::upper_bound(rest.saves, rest.first_slot, {}, &StateSnapshot::length);
  front.saves = {rest.saves.begin(), later};
  rest.saves = {later, rest.saves.end()};
  return front;
}

}  // namespace

size_t MicroBatch::output_count() const {
  size_t count = 0;
  for (const Run& run : runs) count += run.output_count;
  return count;
}

void cut_into_micro_batches(const StepBatch& batch, size_t most, std::vector<MicroBatch>& micro_batches) {
  size_t tokens = 0;
  for (const Run& run : batch.runs) {
    tokens += run.tokens.size();
    if (run.draft_count > 0) most = 1;
  }
  micro_batches.resize(std::clamp<size_t>(tokens / kMinMicroBatchTokens, 1, most));
  for (MicroBatch& micro_batch : micro_batches) {
    micro_batch.copies.clear();
    micro_batch.runs.clear();
    micro_batch.replays.clear();
  }
  micro_batches.front().copies.assign(batch.copies.begin(), batch.copies.end());
  micro_batches.front().replays.assign(batch.replays.begin(), batch.replays.end());

  size_t index = 0;
  size_t done = 0;
  for (Run rest : batch.runs) {
    while (!rest.tokens.empty()) {
      const size_t end = tokens * (index + 1) / micro_batches.size();
      const size_t count = std::min(rest.tokens.size(), end - done);
      micro_batches[index].runs.push_back(take_front(rest, count));
      done += count;
      if (done == end) ++index;
    }
  }
}

}  // namespace samovar::cluster
