#include "backends/cpu/workspace.h"

namespace samovar::cpu {

Workspace::Workspace(const Plan& model, const Kernels& kernel_set, const BackendLimits& step_limits, size_t threads,
                     Program compiled)
    : plan(model),
      kernels(kernel_set),
      limits(step_limits),
      thread_count(threads),
      program(std::move(compiled)),
      weights(program.weight_bytes),
      buffers(program.buffer_bytes),
      inputs(program.input_bytes),
      logits(limits.outputs * program.logit_stride * sizeof(float)),
      hidden_outputs(limits.outputs * plan.hidden_width() * sizeof(float)),
      pages{Region(limits.pages * program.page_bytes.full), Region(limits.window_pages * program.page_bytes.window),
            Region(limits.states * program.page_bytes.state)},
      routing(limits.rows, program.expert_count, program.active_experts) {
  rows.reserve(limits.rows);
  all_rows.reserve(limits.rows);
  output_rows.reserve(limits.outputs);
}

void Workspace::begin_step(const StepBatch& batch) {
  pass = pass_of(batch);
  runs = batch.runs;
  hidden_inputs = batch.hidden_rows;
  rows.clear();
  all_rows.clear();
  output_rows.clear();
  size_t draft_rows = 0;
  for (const Run& run : runs) {
    draft_rows += run.draft_count;
    const size_t end = run.end_slot();
    ensure(end <= limits.context && end <= run.page_table.size() * kPageTokens, "a run fits its context and its pages");
    for (size_t slot = run.first_slot; slot < end; ++slot) {
      StepRow row{slot, &run};
      if (slot + run.output_count >= end) {
        row.output = output_rows.size();
        output_rows.push_back(rows.size());
      }
      all_rows.push_back(rows.size());
      rows.push_back(row);
    }
  }
  ensure(rows.size() <= limits.rows && output_rows.size() <= limits.outputs && draft_rows <= limits.draft_rows,
         "a step keeps to the limits");
}

}  // namespace samovar::cpu
