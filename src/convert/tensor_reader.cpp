#include "convert/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace samovar {
namespace {

constexpr size_t kWeightsInChunk = 4 * kMiB;
constexpr size_t kWeightsInTask = 16 * kKiB;

// The largest magnitude, or infinity if there is a NaN. Non-negative floats order as their bit patterns do, with NaNs
// above infinity.
float largest_of(std::span<const float> weights) {
  uint32_t bits = 0;
  for (const float weight : weights) bits = std::max(bits, std::bit_cast<uint32_t>(std::abs(weight)));
  return std::bit_cast<float>(std::min(bits, std::bit_cast<uint32_t>(INFINITY)));
}

}  // namespace

TensorReader::TensorReader(const Checkpoint& source, size_t thread_count)
    : source_(source), team_(thread_count), threads_(thread_count) {}

size_t TensorReader::rows_in_chunk(const Weight& part) {
  return std::min(part.rows, divide_up(kWeightsInChunk, part.columns));
}

void TensorReader::read(const Weight& part, const std::function<void(const Row&)>& each_row,
                        const std::function<void(const Chunk&)>& after_chunk) {
  for (ThreadState& state : threads_) state.row.resize(part.columns);
  const size_t task_rows = divide_up(kWeightsInTask, part.columns);
  for (size_t first = 0; first < part.rows; first += rows_in_chunk(part)) {
    Chunk chunk{std::min(rows_in_chunk(part), part.rows - first), 0};
    team_.for_each(divide_up(chunk.row_count, task_rows), [&](size_t thread, size_t task) {
      ThreadState& state = threads_[thread];
      for (size_t i = task * task_rows; i < std::min(chunk.row_count, (task + 1) * task_rows); ++i) {
        state.reader.decode(part, first + i, state.row);
        const float largest = largest_of(state.row);
        state.largest = std::max(state.largest, largest);
        each_row({first + i, state.row, largest, state.reader});
      }
    });
    for (ThreadState& state : threads_) chunk.largest = std::max(chunk.largest, std::exchange(state.largest, 0));
    if (!std::isfinite(chunk.largest)) {
      fail("{}: tensor {} holds a NaN or an infinity. The model is damaged; download it again.", part.tensor->file,
           part.tensor->name);
    }
    after_chunk(chunk);
    source_.release(part.tensor->data);
  }
}

std::vector<TensorReader::RowStats> TensorReader::measure(const GgufTensor& tensor) {
  std::vector<RowStats> stats;
  for (const Weight& part : tensor.parts) {
    const size_t before = stats.size();
    stats.resize(before + part.rows);
    const auto note = [&](const Row& row) {
      double squares = 0;
      for (const double weight : row.weights) squares += weight * weight;
      stats[before + row.index] = {row.largest, squares};
    };
    read(part, note, [](const Chunk& /*run*/) {});
  }
  return stats;
}

}  // namespace samovar
