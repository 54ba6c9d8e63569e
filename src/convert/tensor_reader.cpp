#include "convert/tensor_reader.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace samovar {
namespace {

constexpr size_t kWeightsInRun = 4 * kMiB;
constexpr size_t kWeightsInTask = 16 * kKiB;

// Infinite if there is a NaN. Magnitudes are in the order of their bits, with the NaNs last.
float largest_of(std::span<const float> weights) {
  uint32_t bits = 0;
  for (const float weight : weights) bits = std::max(bits, std::bit_cast<uint32_t>(std::abs(weight)));
  return std::bit_cast<float>(std::min(bits, std::bit_cast<uint32_t>(INFINITY)));
}

}  // namespace

TensorReader::TensorReader(const Checkpoint& source, size_t thread_count)
    : source_(source), team_(thread_count), members_(thread_count) {}

size_t TensorReader::rows_in_run(const Weight& part) {
  return std::min(part.rows, divide_up(kWeightsInRun, part.columns));
}

void TensorReader::read(const Weight& part, const std::function<void(const Row&)>& each_row,
                        const std::function<void(const Run&)>& after_run) {
  for (Member& member : members_) member.row.resize(part.columns);
  const size_t task_rows = divide_up(kWeightsInTask, part.columns);
  for (size_t first = 0; first < part.rows; first += rows_in_run(part)) {
    Run run{std::min(rows_in_run(part), part.rows - first), 0};
    team_.for_each(divide_up(run.row_count, task_rows), [&](size_t thread, size_t task) {
      Member& member = members_[thread];
      for (size_t i = task * task_rows; i < std::min(run.row_count, (task + 1) * task_rows); ++i) {
        member.reader.decode(part, first + i, member.row);
        const float largest = largest_of(member.row);
        member.largest = std::max(member.largest, largest);
        each_row({first + i, member.row, largest, member.reader});
      }
    });
    for (Member& member : members_) run.largest = std::max(run.largest, std::exchange(member.largest, 0));
    if (!std::isfinite(run.largest)) {
      fail("{}: tensor {} holds a NaN or an infinity. The model is damaged; download it again.", part.tensor->file,
           part.tensor->name);
    }
    after_run(run);
    source_.release(part.tensor->data);
  }
}

std::vector<TensorReader::RowSize> TensorReader::measure(const GgufTensor& tensor) {
  std::vector<RowSize> sizes;
  for (const Weight& part : tensor.parts) {
    const size_t before = sizes.size();
    sizes.resize(before + part.rows);
    const auto note = [&](const Row& row) {
      double squares = 0;
      for (const double weight : row.weights) squares += weight * weight;
      sizes[before + row.index] = {row.largest, squares};
    };
    read(part, note, [](const Run& /*run*/) {});
  }
  return sizes;
}

}  // namespace samovar
