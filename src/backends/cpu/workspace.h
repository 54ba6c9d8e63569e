// What a program's stages work on: the memory for weights, activations and the KV cache, and the current step's rows.
// All of it is reserved once, so a step allocates nothing.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/moe_routing.h"
#include "backends/cpu/program.h"
#include "base/memory.h"

namespace samovar::cpu {

// One token of the step.
struct StepRow {
  size_t slot;
  const Run* run;
  std::optional<uint32_t> output;  // its index among the rows that want logits
};

// A stage's work in one step. Each runner has begin(stage), which returns this, and run(stage, member, task), which the
// thread team then calls for each task.
struct Work {
  size_t task_count;
  bool is_serial = false;  // too little to parallelize, so the calling thread does it all
};

struct Workspace {
  Workspace(const Plan& model, const Kernels& kernel_set, const BackendLimits& step_limits, size_t threads,
            Program compiled);

  void begin_step(const StepBatch& batch);

  std::span<const uint32_t> rows_for(Rows which) const { return which == Rows::all ? all_rows : output_rows; }
  std::span<const uint32_t> rows_for(const Matmul& matmul) const {
    return matmul.expert ? routing.rows_of(*matmul.expert) : rows_for(matmul.rows);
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

  const Region weights;          // packed matrices, their scales, and Constants
  const Region buffers;          // f32 activations; see Buffer
  const Region inputs;           // the current matmul stage's prepared activations; see MatmulInput
  const Region logits;           // [output][logit_stride] floats
  const Region hidden_outputs;   // [output][hidden width] floats
  const PerGroup<Region> pages;  // KV caches and recurrent states: [page][page_bytes]

  Pass pass = Pass::model;
  std::span<const Run> runs;
  std::span<const float> hidden_inputs;  // of a draft pass: [row][hidden width]
  std::vector<StepRow> rows;             // the runs' tokens, in order
  std::vector<uint32_t> all_rows;        // 0, 1, 2, ...
  std::vector<uint32_t> output_rows;
  MoeRouting routing;        // of the current MoE layer
  float* staging = nullptr;  // [row][staging_width], for the current graph split
};

}  // namespace samovar::cpu
