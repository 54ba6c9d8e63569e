// Compiles a plan into a Program: groups the ops into stages, and assigns offsets to weights, buffers and KV caches.
#include "backends/cpu/program.h"

#include <algorithm>
#include <map>

#include "backends/cpu/panels.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "plan/liveness.h"

namespace samovar::cpu {
namespace {

// A bump allocator: grows `total` by `size` bytes, rounded up to cache lines, and returns their offset.
size_t reserve(size_t& total, size_t size) { return std::exchange(total, total + round_up(size, kCacheLine)); }

class Compiler {
 public:
  Compiler(const Plan& plan, const Partition& partition, const Kernels& kernels, const BackendLimits& limits,
           bool repacks)
      : plan_(plan),
        partition_(partition),
        kernels_(kernels),
        limits_(limits),
        rows_(rows_needed(plan)),
        liveness_(plan, partition),
        results_(plan.ops.size()),
        program_{.repacks = repacks, .staging_width = partition.staging_width} {}

  Program run() && {
    for (size_t i = 0; i < plan_.kv_caches.size(); ++i) {
      KvCache kv_cache = plan_.kv_caches[i];
      if (!partition_.holds_kv_cache[i]) kv_cache.head_count = 0;
      lay_out(kv_cache);
    }
    for (const GraphSplit& split : partition_.splits) add_split(split);
    if (program_.repacks) tie_embeddings();
    return std::move(program_);
  }

 private:
  struct Result {
    Buffer buffer;
    size_t stage = 0;
  };

  // Activations that are already prepared for the current matmul stage.
  struct Input {
    ValueId value;
    InputFormat input_format;
    Rows rows;
    size_t offset;
  };

  void add_split(const GraphSplit& split) {
    program_.stages.emplace_back(RowStage{});
    for (const BoundaryTensor& boundary : split.inputs) {
      current_ = index_of(boundary.value);
      row_stage().ops.push_back({row_ops::ReadBoundary{boundary.offset}, rows(), op().width, {}, make_result()});
      results_[current_].stage = program_.stages.size() - 1;
    }
    for (current_ = split.begin; current_ < split.end; ++current_) {
      std::visit([&](const auto& kind) { add(kind); }, op().kind);
      Result& result = results_[current_];
      result.stage = program_.stages.size() - 1;
      const auto boundary = std::ranges::find(split.outputs, id_at<ValueId>(current_), &BoundaryTensor::value);
      if (boundary == split.outputs.end()) continue;
      row_stage().ops.push_back({row_ops::WriteBoundary{boundary->offset}, rows(), op().width, result.buffer});
      if (!liveness_.is_read_after(boundary->value, current_)) release(result.buffer);
    }
    if (plan_.ends_pass(split.end - 1)) add_output(split.end - 1);
    program_.split_ends.push_back(program_.stages.size());
  }

  void add_output(size_t last_op) {
    const Op& last = plan_.ops[last_op];
    program_.logit_stride = std::max(program_.logit_stride, round_up(last.width, kernels_.panel_rows));
    if (!std::holds_alternative<ops::Linear>(last.kind))
      row_stage().ops.push_back({row_ops::WriteOutput{}, Rows::outputs, last.width, results_[last_op].buffer});
  }

  const Op& op() const { return plan_.ops[current_]; }
  Rows rows() const { return rows_[current_]; }
  Buffer input(size_t which = 0) const { return results_[index_of(op().inputs[which])].buffer; }
  size_t input_width(size_t which) const { return plan_[op().inputs[which]].width; }

  template <class Kind>
  Kind* last_stage() {
    return program_.stages.empty() ? nullptr : std::get_if<Kind>(&program_.stages.back());
  }

  RowStage& row_stage() {
    if (last_stage<RowStage>() == nullptr) program_.stages.emplace_back(RowStage{});
    return *last_stage<RowStage>();
  }

  // A multiple of the panel height, so that the epilogue can write whole panels. One more cache line keeps the rows of
  // a wide buffer from mapping to the same cache sets.
  size_t stride_for(size_t width) const { return round_up(width, kernels_.panel_rows) + kWidestVector; }

  Buffer take_buffer(size_t width) {
    const size_t stride = stride_for(width);
    return pool_.take(stride, [&] {
      return Buffer{reserve(program_.buffer_bytes, limits_.rows * stride * sizeof(float)), stride};
    });
  }

  void release(Buffer buffer) { pool_.release(buffer.stride, buffer); }

  // A buffer of routed rows, shared by all MoE layers. A matmul may overwrite the rows that its input came from,
  // because it reads only their prepared copy.
  Buffer routed_buffer(size_t width, size_t top_k) {
    const size_t stride = stride_for(width);
    const size_t bytes = limits_.rows * top_k * stride * sizeof(float);
    if (!routed_buffers_.contains(bytes)) routed_buffers_[bytes] = reserve(program_.buffer_bytes, bytes);
    return {routed_buffers_[bytes], stride};
  }

  Buffer make_result() { return results_[current_].buffer = take_buffer(op().width); }

  // In reverse order, so that the first input's buffer is the first to be reused.
  void release_inputs() {
    const std::vector<ValueId> values = liveness_.last_read_by(current_);
    for (size_t i = values.size(); i-- > 0;) release(results_[index_of(values[i])].buffer);
  }

  size_t constant(WeightId weight) {
    const size_t stride = round_up(plan_[weight].rows, kernels_.panel_rows);
    const size_t offset = reserve(program_.weight_bytes, plan_[weight].columns * stride * sizeof(float));
    program_.constants.push_back({weight, offset, stride});
    return offset;
  }

  std::optional<size_t> constant(std::optional<WeightId> weight) {
    return weight ? std::optional(constant(*weight)) : std::nullopt;
  }

  void lay_out(const KvCache& kv_cache) {
    PageLayout layout{kv_cache, limits_.group_of(kv_cache), kernels_.for_cache(kv_cache.keys.type),
                      kernels_.for_cache(kv_cache.values.type)};
    layout.key_bytes = layout.keys.head_page_bytes(kv_cache.keys.size);
    layout.value_bytes = layout.values.head_page_bytes(kv_cache.values.size);
    if (kv_cache.is_latent) {
      layout.values = kernels_.for_cache(CacheType::f32);
      layout.values.finalize = layout.keys.finalize;
      layout.value_bytes = 0;
      program_.latent_size = std::max(program_.latent_size, kv_cache.keys.size);
    }
    const size_t bytes = kv_cache.head_count * (layout.key_bytes + layout.value_bytes);
    layout.offset = kv_cache.view_of ? program_.kv_caches[index_of(*kv_cache.view_of)].offset
                                     : reserve(program_.page_bytes[layout.group], bytes);
    program_.kv_caches.push_back(layout);
    program_.head_size = std::max({program_.head_size, kv_cache.keys.size, kv_cache.values.size});
  }

  // The result may take the buffer of an input, so the op's kernel must work in place. If it cannot, take the result's
  // buffer before releasing the inputs, as Join does.
  template <class Kind>
  void add_row_op(const Kind& kind) {
    const Buffer in = op().inputs.empty() ? Buffer{} : input();
    release_inputs();
    row_stage().ops.push_back({kind, rows(), op().width, in, make_result()});
  }

  void add(const ops::Embed& embed) {
    program_.table_width = std::max(program_.table_width, op().width);
    add_row_op(row_ops::Embed{embed});
  }

  void add(const ops::Add& /*add*/) { add_row_op(row_ops::Add{input(1)}); }
  void add(const ops::Norm& norm) { add_row_op(row_ops::Norm{norm, constant(norm.gain), constant(norm.bias)}); }

  void add(const ops::Scale& scale) { add_row_op(scale); }
  static void add(const ops::Exchange& /*exchange*/) { abort_on_bug("exchanges are the link's"); }

  void add(const ops::Clamp& clamp) { add_row_op(clamp); }
  void add(const ops::ReadMedia& read) { add_row_op(row_ops::ReadMedia{read.first_column, !op().inputs.empty()}); }
  void add(const ops::ReadHidden& read) { add_row_op(read); }

  void add(const ops::WriteHidden& write) {
    row_stage().ops.push_back({write, rows(), input_width(0), input()});
    release_inputs();
  }

  void add(const ops::Gate& gate) {
    const row_ops::Gate kind{gate.activation, input(0), input_width(0) == 1};
    const Buffer in = input(1);
    release_inputs();
    row_stage().ops.push_back({kind, rows(), op().width, in, make_result()});
  }

  void add(const ops::Slice& slice) {
    add_row_op(row_ops::Copy{op().width / slice.count, slice.count, slice.first, slice.period, 0, slice.count});
  }

  void add(const ops::Join& join) {
    const Buffer out = make_result();
    for (size_t i = 0, place = 0; i < op().inputs.size(); ++i) {
      const size_t size = input_width(i) / join.section_count;
      const row_ops::Copy copy{join.section_count, size, 0, size, place, op().width / join.section_count};
      row_stage().ops.push_back({copy, rows(), op().width, input(i), out});
      place += size;
    }
    release_inputs();
  }

  StateInput state_input(Buffer buffer, size_t width) {
    const size_t bytes = limits_.draft_rows * buffer.stride * sizeof(float);
    return {buffer, width, {reserve(program_.buffer_bytes, bytes), buffer.stride}};
  }

  void add_state_stage(StateStage stage) {
    stage.out = make_result();
    stage.offset = reserve(program_.page_bytes.state, stage.tile_count * stage.tile_bytes);
    program_.tile_bytes = std::max(program_.tile_bytes, stage.tile_bytes);
    program_.stages.emplace_back(std::move(stage));
    release_inputs();
  }

  void add(const ops::Delay& delay) {
    add_state_stage({.op = delay,
                     .inputs = {state_input(input(), op().width)},
                     .tile_count = divide_up(op().width, kTileChannels),
                     .tile_bytes = kTileChannels * sizeof(float)});
  }

  void add(const ops::Convolve& convolve) {
    constant(convolve.taps);
    add_state_stage({.op = convolve,
                     .inputs = {state_input(input(), op().width)},
                     .taps = program_.constants.back(),
                     .bias = constant(convolve.bias),
                     .tile_count = divide_up(op().width, kTileChannels),
                     .tile_bytes = (plan_[convolve.taps].columns - 1) * kTileChannels * sizeof(float)});
  }

  void add(const ops::Recur& recur) {
    row_ops::RecurrenceGates kind{constant(recur.step_bias), constant(recur.decay)};
    if (recur.rule == ops::Recur::Rule::delta) kind.rates = input(4);
    const Buffer gates = take_buffer(2 * recur.head_count);
    row_stage().ops.push_back({kind, rows(), recur.head_count, input(3), gates});
    StateStage stage{.op = recur,
                     .bias = constant(recur.skip),
                     .tile_count = recur.head_count * divide_up(recur.value_size, kTileValues),
                     .tile_bytes = recur.key_size * kTileValues * sizeof(float)};
    for (size_t i = 0; i < 3; ++i) stage.inputs.push_back(state_input(input(i), input_width(i)));
    stage.inputs.push_back(state_input(gates, 2 * recur.head_count));
    add_state_stage(std::move(stage));
    release(gates);
  }

  void add(const ops::Rope& rope) {
    const std::pair key(plan_.pass_of(current_), rope.table);
    if (!angles_.contains(key)) {
      const size_t width = 2 * plan_[rope.table].frequencies.size();
      angles_[key] = take_buffer(width);
      row_stage().ops.push_back({row_ops::Angles{rope.table}, Rows::all, width, {}, angles_[key]});
    }
    add_row_op(row_ops::Rope{rope, angles_[key]});
  }

  void add(const ops::KvWrite& kv_write) {
    program_.stages.emplace_back(KvWriteStage{kv_write.kv_cache, input(0), input(1)});
    release_inputs();
  }

  void add(const ops::Attention& attention) {
    program_.head_count = std::max(program_.head_count, attention.head_count);
    program_.stages.emplace_back(AttentionStage{attention, rows(), input(), make_result(), constant(attention.sinks)});
    release_inputs();
  }

  size_t reserve_input(const InputFormat& input_format, size_t columns, size_t row_count) {
    const size_t chunk_count = divide_up(columns, kChunkColumns) * row_count;
    const size_t offset = reserve(stage_input_bytes_, chunk_count * chunk_bytes(input_format));
    program_.input_bytes = std::max(program_.input_bytes, stage_input_bytes_);
    return offset;
  }

  // Returns the offset of the current op's activations in the format of `kernels`. If no matmul of this stage has asked
  // for them yet, the preceding stage is told to prepare them.
  size_t prepared_input(const MatmulKernels& kernels) {
    const ValueId value = op().inputs.front();
    for (const Input& known : inputs_) {
      if (known.value == value && known.input_format == kernels.input_format && known.rows == rows())
        return known.offset;
    }
    Stage& before = program_.stages.end()[-2];
    size_t offset = 0;
    if (auto* dispatch = std::get_if<MoeDispatchStage>(&before)) {
      offset = reserve_input(kernels.input_format, dispatch->width, limits_.rows * dispatch->top_k);
      dispatch->input_formats.push_back({kernels, offset});
    } else {
      offset = reserve_input(kernels.input_format, plan_[value].width, limits_.rows);
      std::get<RowStage>(before).ops.push_back(
          {row_ops::PrepareInput{kernels, offset}, rows(), plan_[value].width, input()});
    }
    inputs_.push_back({value, kernels.input_format, rows(), offset});
    return offset;
  }

  PackedMatrix add_matrix(PackedMatrix matrix) {
    const Weight& weight = plan_[matrix.weight];
    if (const size_t count = weight.scale_count(); count > 0) {
      matrix.scales =
          reserve(program_.weight_bytes, round_up(weight.rows, kernels_.panel_rows) * count * sizeof(float));
    }
    program_.matrices.push_back(matrix);
    program_.columns = std::max(program_.columns, weight.columns);
    program_.panel_bytes = std::max(program_.panel_bytes, kernels_.panel_rows * weight.row_bytes());
    return matrix;
  }

  // A vision tower never decodes, so it can use a GEMM that has no GEMV with the same bits.
  MatmulKernels kernels_for(const Weight& matrix) const {
    const MatmulKernels usual = kernels_.for_weights(matrix.type);
    return plan_.takes_only_media() && !matrix.scales ? kernels_.in_int16(matrix.type).value_or(usual) : usual;
  }

  Operand operand(const Projection& projection, const PackedMatrix& matrix) {
    const MatmulKernels kernels = kernels_for(plan_[matrix.weight]);
    return {matrix, kernels, prepared_input(kernels), constant(projection.bias)};
  }

  PanelLayout layout_of(const Projection& projection) const { return {plan_[projection.matrix], kernels_}; }

  void open_matmul_stage() {
    program_.stages.emplace_back(MatmulStage{});
    inputs_.clear();
    stage_input_bytes_ = 0;
  }

  // Places the matrix of a Linear, and that of its multiplier if it has one.
  std::vector<PackedMatrix> pack(const ops::Linear& linear, size_t panel_count) {
    const WeightId weight = linear.projection.matrix;
    if (!linear.multiplier && single_matrices_.contains(weight)) return {single_matrices_.at(weight)};
    const PanelLayout main = layout_of(linear.projection);
    const size_t stride = main.strip_bytes() + (linear.multiplier ? layout_of(*linear.multiplier).strip_bytes() : 0);
    const size_t strip_stride = round_up(panel_count * stride, kCacheLine);
    const size_t offset = reserve(program_.weight_bytes, program_.repacks ? main.strip_count() * strip_stride : 0);
    const PackedMatrix first = add_matrix({weight, offset, stride, strip_stride});
    if (!linear.multiplier) return {single_matrices_[weight] = first};
    return {first, add_matrix({linear.multiplier->matrix, offset + main.strip_bytes(), stride, strip_stride})};
  }

  // Adds a matmul to the current matmul stage. The caller sets its `out`.
  Matmul& add_matmul(const ops::Linear& linear) {
    const Weight& matrix = plan_[linear.projection.matrix];
    const size_t panel_count = divide_up(matrix.rows, kernels_.panel_rows);
    const std::vector<PackedMatrix> packed = pack(linear, panel_count);
    Matmul matmul{.main = operand(linear.projection, packed.front()),
                  .activation = linear.activation,
                  .limit = linear.limit,
                  .rows = rows(),
                  .columns = matrix.columns,
                  .panel_count = panel_count};
    if (linear.multiplier) matmul.multiplier = operand(*linear.multiplier, packed.back());
    return last_stage<MatmulStage>()->matmuls.emplace_back(matmul);
  }

  void add(const ops::Linear& linear) {
    // The matmul joins the current stage unless its input is computed there.
    const bool joins = last_stage<MatmulStage>() != nullptr &&
                       results_[index_of(op().inputs.front())].stage < program_.stages.size() - 1;
    if (!joins) {
      row_stage();  // to prepare the input in
      open_matmul_stage();
    }
    Matmul& matmul = add_matmul(linear);
    release_inputs();
    if (!plan_.ends_pass(current_)) matmul.out = make_result();
  }

  // MoE: route, then dispatch and matmul for the experts' up projections, the same for down, and combine.
  void add(const ops::Moe& moe) {
    const size_t count = moe.experts.size();
    const size_t top_k = moe.router.top_k;
    program_.expert_count = std::max(program_.expert_count, count);
    program_.active_experts = std::max(program_.active_experts, top_k);
    row_stage().ops.push_back({row_ops::Route{moe.router, constant(moe.router.bias)}, rows(), count, input(1)});

    Buffer buffer = input();
    for (const bool is_up : {true, false}) {
      const auto linear_of = [&](const ops::Expert& expert) { return is_up ? expert.up : ops::Linear{expert.down}; };
      const Weight& matrix = plan_[linear_of(moe.experts.front()).projection.matrix];
      program_.stages.emplace_back(MoeDispatchStage{{}, rows(), top_k, matrix.columns, buffer, is_up});
      open_matmul_stage();
      buffer = routed_buffer(matrix.rows, top_k);
      for (size_t expert = 0; expert < count; ++expert) {
        Matmul& matmul = add_matmul(linear_of(moe.experts[expert]));
        matmul.out = buffer;
        matmul.expert = expert;
      }
    }
    add_row_op(row_ops::CombineExperts{buffer, top_k});
  }

  // Lets a tied embedding read the output head's packed matrix, so that the table is in memory only once.
  void tie_embeddings() {
    for (Stage& stage : program_.stages) {
      if (!std::holds_alternative<RowStage>(stage)) continue;
      for (RowOp& row_op : std::get<RowStage>(stage).ops) {
        auto* embed = std::get_if<row_ops::Embed>(&row_op.kind);
        if (embed == nullptr) continue;
        const auto packed = std::ranges::find(program_.matrices, embed->op.table, &PackedMatrix::weight);
        if (packed != program_.matrices.end() && !packed->scales) embed->tied = *packed;
      }
    }
  }

  const Plan& plan_;
  const Partition& partition_;
  const Kernels& kernels_;
  BackendLimits limits_;
  std::vector<Rows> rows_;
  Liveness liveness_;
  std::vector<Result> results_;
  Program program_;
  size_t current_ = 0;
  BufferPool<Buffer> pool_;                  // by stride
  std::map<size_t, size_t> routed_buffers_;  // offsets, by size
  std::map<std::pair<Pass, RopeId>, Buffer> angles_;
  std::map<WeightId, PackedMatrix> single_matrices_;  // so that a matrix that both passes use is held once
  std::vector<Input> inputs_;
  size_t stage_input_bytes_ = 0;
};

}  // namespace

Program compile(const Plan& plan, const Partition& partition, const Kernels& kernels, const BackendLimits& limits,
                bool repacks) {
  return Compiler(plan, partition, kernels, limits, repacks).run();
}

}  // namespace samovar::cpu
