#include "cluster/chunks.h"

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

size_t Chunk::output_count() const {
  size_t count = 0;
  for (const Run& run : runs) count += run.output_count;
  return count;
}

void cut_into_chunks(const StepBatch& batch, size_t most, std::vector<Chunk>& chunks) {
  size_t tokens = 0;
  for (const Run& run : batch.runs) {
    tokens += run.tokens.size();
    if (run.draft_count > 0) most = 1;
  }
  chunks.resize(std::clamp<size_t>(tokens / kMinChunkTokens, 1, most));
  for (Chunk& chunk : chunks) {
    chunk.copies.clear();
    chunk.runs.clear();
    chunk.replays.clear();
  }
  chunks.front().copies.assign(batch.copies.begin(), batch.copies.end());
  chunks.front().replays.assign(batch.replays.begin(), batch.replays.end());

  size_t index = 0;
  size_t done = 0;
  for (Run rest : batch.runs) {
    while (!rest.tokens.empty()) {
      const size_t end = tokens * (index + 1) / chunks.size();
      const size_t count = std::min(rest.tokens.size(), end - done);
      chunks[index].runs.push_back(take_front(rest, count));
      done += count;
      if (done == end) ++index;
    }
  }
}

}  // namespace samovar::cluster
