// What the stages of a program work on: the model's memory, and the rows of the current step.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/program.h"
#include "backends/cpu/routing.h"
#include "base/memory.h"

namespace samovar::cpu {

struct StepRow {
  size_t slot;
  size_t position;
  const Run* run;
  std::optional<uint32_t> output;  // its place among the rows that want logits
};

// A stage's work in one step.
struct Work {
  size_t task_count;
  bool brief = false;  // not worth dealing out: one thread does it while the others wait
};

struct Workspace {
  Workspace(const Plan& model, const Kernels& kernel_set, const BackendLimits& step_limits, size_t threads,
            Program compiled);

  void begin_step(std::span<const Run> step_runs);

  std::span<const uint32_t> rows_for(Rows which) const { return which == Rows::all ? all_rows : output_rows; }
  std::span<const uint32_t> rows_for(const Product& product) const {
    return product.expert ? routing.rows_of(*product.expert) : rows_for(product.rows);
  }
  float* row_of(Buffer buffer, size_t row) const { return buffers.at<float>(buffer.offset) + row * buffer.stride; }
  Panel panel(const PackedMatrix& matrix, size_t index) const {
    return {weights.at(matrix.offset + index * matrix.panel_stride), matrix.strip_stride};
  }
  float* scales(const PackedMatrix& matrix, size_t index) const {
    return weights.at<float>(*matrix.scales) + index * plan[matrix.weight].scale_count() * kernels.panel_rows;
  }
  const float* constant(std::optional<size_t> offset) const { return offset ? weights.at<float>(*offset) : nullptr; }
  std::byte* page(Group group, PageId id) const { return pages[group].at(index_of(id) * program.page_bytes[group]); }

  const Plan& plan;
  const Kernels& kernels;
  const BackendLimits limits;
  const size_t thread_count;
  const Program program;

  const Region weights;
  const Region buffers;
  const Region inputs;
  const Region logits;
  const PerGroup<Region> pages;

  std::span<const Run> runs;
  std::vector<StepRow> rows;       // the runs' tokens, in order
  std::vector<uint32_t> all_rows;  // 0, 1, 2, ...
  std::vector<uint32_t> output_rows;
  Routing routing;  // of the layer under way
  float* staging = nullptr;
};

}  // namespace samovar::cpu
