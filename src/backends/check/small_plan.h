// The parts for a plan of a few ops. Its inputs are rows of embedding tables, so a case can choose every number that an
// op sees, and no other op's rounding loosens its limit.
#pragma once

#include <deque>
#include <random>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/plan_builder.h"

namespace samovar::check {

class SmallPlan {
 public:
  // An embedding table of floats. Changes to `values` reach the back ends that are made afterwards.
  struct Table {
    Value rows;
    std::span<float> values;

    std::span<float> row(size_t index) const { return values.subspan(index * rows.width, rows.width); }
  };

  SmallPlan();

  // These have random numbers of magnitude about `size`.
  Table table(size_t rows, size_t width, float size = 1, ops::Embed::By by = ops::Embed::By::token);
  WeightId matrix(BlockType type, size_t rows, size_t columns, float size, bool is_scaled = false);
  WeightId vector(size_t length) { return matrix(BlockType::f32, length, 1, 1); }

  PlanBuilder builder;
  std::mt19937 random{1};

 private:
  const Tensor* tensor(BlockType type, size_t rows, size_t columns, float size);

  std::deque<std::vector<std::byte>> bytes_;
  std::deque<Tensor> tensors_;
};

// The outputs of a step with one run.
std::vector<float> outputs_of(Backend& backend, const Run& run, std::span<const Replay> replays = {});

}  // namespace samovar::check
