// Builds a program op by op. It knows which buffer holds each value, and hands buffers out again once their values have
// been read.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/vulkan/program.h"
#include "plan/liveness.h"

namespace samovar::vulkan {

// Where a kernel's rows go.
struct Target {
  Outlet outlet;
  BufferId floats;
  BufferId rounded;  // the same as `floats` if it does not round
  BufferId addends = BufferId::nothing;

  // The bindings of shaders/rounding.glsl, and then `more`.
  std::vector<Binding> bindings(std::initializer_list<Binding> more) const;
};

enum class Rounding { never, if_wanted };

class Builder {
 public:
  Builder(const Plan& model, const BackendLimits& step_limits, const VulkanOptions& choices);
  Program build() &&;

  // ---- The op under way ----

  const Op& op() const { return plan.ops[current_]; }
  uint counted() const { return counted_for(id_at<ValueId>(current_)); }
  size_t row_limit() const { return limit_of(counted()); }
  size_t input_width(size_t which = 0) const { return plan[op().inputs[which]].width; }
  BufferId input(size_t which = 0) const { return *values_[index_of(op().inputs[which])].floats; }
  BufferId rounded_input();  // the first

  // Ask once. If the next op only adds something to this one's result, the target is that op's, and has the addends.
  Target result(Rounding rounding);
  Target unfused_result(Rounding rounding = Rounding::never) { return target_for(id_at<ValueId>(current_), rounding); }

  // If this op's result serves only as the next op's keys, with heads of this size, the caller does that op's work too.
  const ops::KvWrite* take_on_remember(size_t head_size);
  BufferId next_input(size_t which) const { return *values_[index_of(plan.ops[current_ + 1].inputs[which])].floats; }

  // These last until the op ends.
  BufferId temporary(size_t bytes);
  Target temporary_rows(size_t width, size_t repeat = 1, bool rounds = false);

  // The device cannot run the op.
  void object(std::string why) { program.obstacles.emplace(current_, std::move(why)); }

  // ---- The program ----

  BufferId add_buffer(BufferPlan buffer);
  BufferId constants(const std::vector<std::optional<WeightId>>& parts);  // `nothing` without the first
  BufferId tables(BlockType type);
  BufferId angles(RopeId table);
  KernelId kernel(Shader shader, std::vector<uint> constants, std::vector<Binding> bindings, std::string name = {});
  void stage(Stage stage) { program.splits.back().stages.push_back(std::move(stage)); }

  const Plan& plan;
  const BackendLimits& limits;
  const VulkanOptions& options;
  Program program;

 private:
  struct Held {
    std::optional<BufferId> floats;
    std::optional<BufferId> rounded;
    bool wants_rounding = false;
    bool wants_floats = false;
  };

  void add_step_buffers();
  void note_wanted_forms(const Op& op);
  void add_turn(const GraphSplit& turn);
  void upload(ValueId value, const decltype(RowTransfer::what)& what);
  const Op* only_reader() const;
  std::optional<ValueId> addend_of_next() const;
  Target target_for(ValueId value, Rounding rounding);
  void lower_op();
  void end_op();
  void release(ValueId value);
  void release(BufferId buffer) { pool_.release(program.buffers[index_of(buffer)].bytes, buffer); }
  void measure_transfers(const DeviceTurn& turn);

  uint counted_for(ValueId value) const { return rows_[index_of(value)] == Rows::all ? kAllRows : kOutputRows; }
  size_t limit_of(uint kind) const { return kind == kAllRows ? limits.rows : limits.outputs; }
  bool is_given(ValueId value) const;
  BufferId take(size_t bytes);
  BufferId take_floats(ValueId value);
  BufferId take_rounded(ValueId value);

  const Partition share_;
  const std::vector<Rows> rows_;
  const Liveness liveness_;
  std::vector<Held> values_;
  const GraphSplit* turn_ = nullptr;
  size_t current_ = 0;
  bool takes_on_next_ = false;
  size_t step_table_bytes_ = 0;
  std::vector<BufferId> temporaries_;
  BufferPool<BufferId> pool_;
  std::map<BlockType, BufferId> tables_;
  std::map<RopeId, BufferId> angles_;
};

// An op is lowered by its overload of add_stages(), below. An op without one is an obstacle: placement keeps its layer
// on the CPU and says so, and make_vulkan_backend() refuses it.

// ---- row_stages.cpp ----

// What a workgroup of shaders/emit.glsl has of `size` values.
struct RowRange {
  uint lanes;
  uint own;  // values of each lane

  RowRange(size_t size, size_t most_own, size_t most_lanes = kMostLanes);
  size_t count_in(size_t size) const { return divide_up(size, size_t{lanes} * own); }
};

Stage pointwise_stage(Builder& builder, const Target& target, PointwiseArguments arguments, BufferId input,
                      BufferId multipliers = BufferId::nothing);
void add_combine(Builder& builder, const Target& target, size_t active, BufferId routed, BufferId choices);
void add_copy(Builder& builder, const CopyArguments& arguments, BufferId from, BufferId to);

void add_stages(Builder& builder, const ops::Norm& norm);
void add_stages(Builder& builder, const ops::Add& add);
void add_stages(Builder& builder, const ops::Scale& scale);
void add_stages(Builder& builder, const ops::Gate& gate);
void add_stages(Builder& builder, const ops::Slice& slice);
void add_stages(Builder& builder, const ops::Join& join);
void add_stages(Builder& builder, const ops::Rope& rope);

// ---- matmul_stages.cpp ----

void add_stages(Builder& builder, const ops::Linear& linear);
void add_stages(Builder& builder, const ops::Moe& mixture);

// ---- attention_stages.cpp ----

// With `rope`, the current op is a Rope of the keys, and the Remember is the next.
void add_stages(Builder& builder, const ops::KvWrite& remember, const ops::Rope* rope = nullptr);
void add_stages(Builder& builder, const ops::Attention& attend);

// ---- state_stages.cpp ----

void add_stages(Builder& builder, const ops::Convolve& convolve);
void add_stages(Builder& builder, const ops::Recur& recur);

}  // namespace samovar::vulkan
