// Lowers a plan to a Program, op by op. The builder tracks which buffer holds each value, reuses a buffer after its
// value's last read, and fuses an op with the next one where it can.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/gpu/program.h"
#include "plan/liveness.h"

namespace samovar::gpu {

// The buffers that a kernel writes its rows to, with the epilogue that it applies.
struct Target {
  Epilogue epilogue;
  BufferId floats;
  BufferId quantized;  // the same as `floats` if the epilogue does not quantize
  BufferId addends = BufferId::nothing;

  // The three buffers above, followed by `more`.
  std::vector<Binding> bindings(std::initializer_list<Binding> more) const;
  size_t row_bytes() const;  // what the epilogue reads and writes for one row
};

// Whether a kernel's epilogue may quantize its result, in case a quantized matmul reads it.
enum class Quantization { never, if_wanted };

class Builder {
 public:
  Builder(const Plan& model, const BackendLimits& step_limits, const GpuOptions& gpu_options);
  Program build() &&;

  // ---- The op that is being lowered ----

  const Op& op() const { return plan.ops[current_]; }
  uint count_index() const { return count_index_of(id_at<ValueId>(current_)); }
  size_t row_limit() const { return limit_of(count_index()); }
  size_t input_width(size_t which = 0) const { return plan[op().inputs[which]].width; }
  BufferId input(size_t which = 0) const { return *values_[index_of(op().inputs[which])].floats; }
  BufferId quantized_input();  // the first input in 8 bits; adds a kernel for that if its producer did not quantize it

  // Allocates the op's result; call it once. If the next op is an Add and this result's only reader, the Add is fused:
  // the target is then the Add's result, and has its other input as the addends.
  Target result(Quantization quantization);
  Target unfused_result(Quantization quantization = Quantization::never) {
    return target_for(id_at<ValueId>(current_), quantization);
  }

  // Like result(), for an op that leaves most rows of a value as they are: those of its input, or without one, those of
  // a fused Add's other input. The target is that value's buffer. Empty if the value is still needed, or there is none.
  std::optional<Target> result_in_place();
  BufferId media_rows();  // for a ReadMedia: [media row of the step][width]; call it once

  // Fuses the next op into this one, and returns it, if it is a KvWrite that alone reads this result, as keys with
  // heads of `head_size`. The caller must then do that op's work too. Otherwise returns null.
  const ops::KvWrite* fuse_kv_write(size_t head_size);
  BufferId next_input(size_t which) const { return *values_[index_of(plan.ops[current_ + 1].inputs[which])].floats; }

  // Scratch buffers that are released when the op ends.
  BufferId temporary(size_t bytes);
  Target temporary_rows(size_t width, size_t repeat = 1, bool quantizes = false);

  // Records that the device cannot run the op.
  void mark_unsupported(std::string why) { program.unsupported_ops.emplace(current_, std::move(why)); }

  // ---- The program ----

  BufferId add_buffer(BufferPlan buffer);
  // BufferId::nothing if the first part is absent.
  BufferId constants(const std::vector<std::optional<WeightId>>& parts);
  BufferId matrices(const std::vector<Projection>& projections, const Packing& packing);
  BufferId lookup_tables(BlockType type);
  // [row][cosines, sines][pair]. A pass's first call for a table adds the kernel that computes them.
  BufferId angles(RopeId table);
  BufferId gathered_rows();  // [rank][row][width]; all of the all-reduces share it
  BufferId hidden_rows();    // [output][hidden width], which is downloaded with the logits
  KernelId kernel(Pipeline pipeline, std::vector<Binding> bindings, std::string name = {});
  void stage(Stage stage) { program.splits.back().stages.push_back(std::move(stage)); }

  const Plan& plan;
  const BackendLimits& limits;
  const GpuOptions& options;
  const Kernels& kernels;
  Program program;

 private:
  // The forms in which a value is stored, and the forms that its readers need.
  struct ValueBuffers {
    std::optional<BufferId> floats;
    std::optional<BufferId> quantized;
    bool wants_quantized = false;
    bool wants_floats = false;
  };

  void add_step_buffers();
  void note_wanted_forms(const Op& op);
  bool embeds_on_host(const ops::Embed& embed) const;
  void add_split(const GraphSplit& split);
  void download_outputs(Pass pass);
  void add_uploads();
  void upload(ValueId value, const decltype(RowTransfer::what)& what);
  const Op* only_reader() const;
  std::optional<ValueId> addend_of_next() const;
  Target target_for(ValueId value, Quantization quantization);
  void lower_op();
  void end_op();
  void release(ValueId value);
  void release(BufferId buffer) { pool_.release(program.buffers[index_of(buffer)].bytes, buffer); }
  void measure_transfers(const DeviceSplit& split);

  uint count_index_of(ValueId value) const { return rows_[index_of(value)] == Rows::all ? kAllRows : kOutputRows; }
  size_t limit_of(uint kind) const { return kind == kAllRows ? limits.rows : limits.outputs; }
  bool is_split_output(ValueId value) const;
  BufferId take(size_t bytes);
  BufferId take_floats(ValueId value);
  BufferId take_quantized(ValueId value);

  const Partition partition_;
  const std::vector<Rows> rows_;
  const Liveness liveness_;
  std::vector<ValueBuffers> values_;
  const GraphSplit* split_ = nullptr;
  size_t current_ = 0;
  bool next_is_fused_ = false;
  size_t step_table_bytes_ = 0;
  std::vector<BufferId> temporaries_;
  BufferPool<BufferId> pool_;
  std::map<WeightId, BufferId> single_matrices_;  // so that a matrix with several uses is held once
  std::map<BlockType, BufferId> lookup_tables_;
  std::map<std::pair<Pass, RopeId>, BufferId> angles_;
  std::map<size_t, BufferId> media_rows_;  // by the index of a ReadMedia
  std::optional<BufferId> hidden_rows_;
  std::optional<BufferId> gathered_rows_;
};

// Each op is lowered by its overload of add_stages(), below. An op without an overload is unsupported: placement keeps
// its layer on the CPU and says so, and make_gpu_backend() refuses it.

// ---- row_stages.cpp ----

// How `size` values of a row are divided among workgroups and lanes.
struct RowRange {
  uint lanes;
  uint lane_values;

  RowRange(size_t size, size_t max_lane_values, size_t max_lanes = kMaxLanes);
  size_t count_in(size_t size) const { return divide_up(size, size_t{lanes} * lane_values); }  // workgroups
};

Stage pointwise_stage(Builder& builder, const Target& target, PointwiseArguments arguments, BufferId input,
                      BufferId multipliers = BufferId::nothing);
void add_combine(Builder& builder, const Target& target, size_t top_k, BufferId routed, BufferId choices);
void add_copy(Builder& builder, const CopyArguments& arguments, BufferId from, BufferId to);
BufferId add_angles(Builder& builder, const RopeTable& table);
// Returns a buffer of [output][kTopCount logits, kTopCount tokens]. It is filled in the steps that ask for that.
BufferId add_top_logits(Builder& builder, BufferId logits, size_t width);

void add_stages(Builder& builder, const ops::Norm& norm);
void add_stages(Builder& builder, const ops::Add& add);
void add_stages(Builder& builder, const ops::Scale& scale);
void add_stages(Builder& builder, const ops::Clamp& clamp);
void add_stages(Builder& builder, const ops::Gate& gate);
void add_stages(Builder& builder, const ops::Slice& slice);
void add_stages(Builder& builder, const ops::Join& join);
void add_stages(Builder& builder, const ops::Rope& rope);
void add_stages(Builder& builder, const ops::WriteHidden& write);
void add_stages(Builder& builder, const ops::ReadMedia& read);

// ---- matmul_stages.cpp ----

void add_stages(Builder& builder, const ops::Embed& embed);
void add_stages(Builder& builder, const ops::Linear& linear);
void add_stages(Builder& builder, const ops::Moe& moe);

// ---- attention_stages.cpp ----

// With `rope`, the current op is the keys' RoPE, and the KvWrite is the next op, fused with it.
void add_stages(Builder& builder, const ops::KvWrite& kv_write, const ops::Rope* rope = nullptr);
void add_stages(Builder& builder, const ops::Attention& attention);

// ---- exchange_stages.cpp ----

void add_stages(Builder& builder, const ops::Exchange& exchange);

// ---- state_stages.cpp ----

void add_stages(Builder& builder, const ops::Delay& delay);
void add_stages(Builder& builder, const ops::Convolve& convolve);
void add_stages(Builder& builder, const ops::Recur& recur);

}  // namespace samovar::gpu
