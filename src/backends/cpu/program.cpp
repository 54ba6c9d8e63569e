#include "backends/cpu/program.h"

#include <algorithm>
#include <map>

#include "backends/cpu/panels.h"
#include "base/memory.h"
#include "base/sizes.h"

namespace samovar::cpu {
namespace {

// Appends `size` bytes to a memory of `total` bytes, and returns where they start.
size_t reserve(size_t& total, size_t size) { return std::exchange(total, total + round_up(size, kCacheLine)); }

class Compiler {
 public:
  Compiler(const Plan& plan, const Kernels& kernels, size_t row_limit)
      : plan_(plan), kernels_(kernels), row_limit_(row_limit), rows_(rows_needed(plan)), results_(plan.ops.size()) {
    for (size_t i = 0; i < plan.ops.size(); ++i) {
      for (const ValueId input : plan.ops[i].inputs) results_[index_of(input)].last_use = i;
    }
  }

  Program run() && {
    for (const Store& store : plan_.stores) lay_out(store);
    for (current_ = 0; current_ < plan_.ops.size(); ++current_) {
      std::visit([&](const auto& kind) { add(kind); }, op().kind);
      results_[current_].stage = program_.stages.size() - 1;
    }
    tie_embeddings();
    return std::move(program_);
  }

 private:
  struct Result {
    Buffer buffer;
    size_t stage = 0;
    size_t last_use = 0;
  };

  // An input of the open product stage.
  struct Input {
    ValueId value;
    InputForm form;
    Rows rows;
    size_t offset;
  };

  const Op& op() const { return plan_.ops[current_]; }
  Rows rows() const { return rows_[current_]; }
  Buffer input(size_t which = 0) const { return results_[index_of(op().inputs[which])].buffer; }

  template <class Kind>
  Kind* last_stage() {
    return program_.stages.empty() ? nullptr : std::get_if<Kind>(&program_.stages.back());
  }

  RowStage& row_stage() {
    if (last_stage<RowStage>() == nullptr) program_.stages.emplace_back(RowStage{});
    return *last_stage<RowStage>();
  }

  // Buffers are handed out again by width, the latest first, since that one is still in the processor's cache.
  Buffer take_buffer(size_t width) {
    // Whole panels fit, and one more line keeps the rows of a wide buffer out of each other's cache sets.
    const size_t stride = round_up(width, kernels_.panel_rows) + kWidestVector;
    std::vector<size_t>& free = free_buffers_[stride];
    if (free.empty()) return {reserve(program_.buffer_bytes, row_limit_ * stride * sizeof(float)), stride};
    const size_t offset = free.back();
    free.pop_back();
    return {offset, stride};
  }

  Buffer make_result() { return results_[current_].buffer = take_buffer(op().width); }

  void release_inputs() {
    for (size_t i = op().inputs.size(); i-- > 0;) {
      Result& result = results_[index_of(op().inputs[i])];
      if (result.last_use != current_) continue;
      result.last_use = 0;  // an op may name one value twice
      free_buffers_[result.buffer.stride].push_back(result.buffer.offset);
    }
  }

  size_t constant(WeightId weight) {
    const size_t offset =
        reserve(program_.weight_bytes, round_up(plan_[weight].rows, kernels_.panel_rows) * sizeof(float));
    program_.constants.push_back({weight, offset});
    return offset;
  }

  std::optional<size_t> constant(std::optional<WeightId> weight) {
    return weight ? std::optional(constant(*weight)) : std::nullopt;
  }

  void lay_out(const Store& store) {
    StoreLayout layout{store, kernels_.for_cache(store.keys.type), kernels_.for_cache(store.values.type)};
    layout.key_bytes = layout.keys.sheet_bytes(store.keys.size);
    layout.value_bytes = layout.values.sheet_bytes(store.values.size);
    layout.offset = reserve(program_.page_bytes, store.head_count * (layout.key_bytes + layout.value_bytes));
    program_.stores.push_back(layout);
    program_.head_size = std::max({program_.head_size, store.keys.size, store.values.size});
  }

  // Row ops may work in place, so their result may take an input's buffer.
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

  void add(const ops::Rope& rope) {
    if (!angles_.contains(rope.table)) {
      const size_t width = 2 * plan_[rope.table].frequencies.size();
      angles_[rope.table] = take_buffer(width);
      row_stage().ops.push_back({row_ops::Angles{rope.table}, Rows::all, width, {}, angles_[rope.table]});
    }
    add_row_op(row_ops::Rope{rope, angles_[rope.table]});
  }

  void add(const ops::Remember& remember) {
    program_.stages.emplace_back(RememberStage{remember.store, input(0), input(1)});
    release_inputs();
  }

  void add(const ops::Attend& attend) {
    program_.head_count = std::max(program_.head_count, attend.head_count);
    program_.stages.emplace_back(AttendStage{attend, rows(), input(), make_result()});
    release_inputs();
  }

  // Has the row stage before the open product stage prepare the op's input, unless it does so already.
  size_t prepared_input(const WeightKernels& kernels) {
    const ValueId value = op().inputs.front();
    for (const Input& known : inputs_) {
      if (known.value == value && known.form == kernels.form && known.rows == rows()) return known.offset;
    }
    const size_t columns = plan_[value].width;
    const size_t chunk_bytes = kernels.form.floats ? sizeof(FloatChunk) : sizeof(CodeChunk);
    const size_t offset = reserve(stage_input_bytes_, divide_up(columns, kChunk) * row_limit_ * chunk_bytes);
    program_.input_bytes = std::max(program_.input_bytes, stage_input_bytes_);
    inputs_.push_back({value, kernels.form, rows(), offset});
    std::get<RowStage>(program_.stages.end()[-2])
        .ops.push_back({row_ops::Prepare{kernels, offset}, rows(), columns, input()});
    return offset;
  }

  Operand operand(const Projection& projection, const PackedMatrix& matrix) {
    const WeightKernels kernels = kernels_.for_weights(plan_[projection.matrix].type);
    program_.matrices.push_back(matrix);
    return {matrix, kernels, prepared_input(kernels), constant(projection.bias)};
  }

  PanelLayout layout_of(const Projection& projection) const { return {plan_[projection.matrix], kernels_}; }

  void add(const ops::Linear& linear) {
    const bool joins = last_stage<ProductStage>() != nullptr &&
                       results_[index_of(op().inputs.front())].stage < program_.stages.size() - 1;
    if (!joins) {
      row_stage();
      program_.stages.emplace_back(ProductStage{});
      inputs_.clear();
      stage_input_bytes_ = 0;
    }
    const size_t panel_count = divide_up(op().width, kernels_.panel_rows);
    const PanelLayout main = layout_of(linear.projection);
    const size_t stride = main.strip_bytes() + (linear.multiplier ? layout_of(*linear.multiplier).strip_bytes() : 0);
    const size_t strip_stride = round_up(panel_count * stride, kCacheLine);
    const size_t offset = reserve(program_.weight_bytes, main.strip_count() * strip_stride);
    const auto operand_at = [&](const Projection& projection, size_t place) {
      return operand(projection, {projection.matrix, offset + place, stride, strip_stride});
    };
    Product product{.main = operand_at(linear.projection, 0),
                    .activation = linear.activation,
                    .rows = rows(),
                    .columns = plan_[op().inputs.front()].width,
                    .panel_count = panel_count};
    if (linear.multiplier) product.multiplier = operand_at(*linear.multiplier, main.strip_bytes());
    release_inputs();
    if (current_ + 1 < plan_.ops.size()) {
      product.out = make_result();
    } else {
      program_.logit_stride = panel_count * kernels_.panel_rows;
    }
    last_stage<ProductStage>()->products.push_back(product);
  }

  void tie_embeddings() {
    for (Stage& stage : program_.stages) {
      if (!std::holds_alternative<RowStage>(stage)) continue;
      for (RowOp& row_op : std::get<RowStage>(stage).ops) {
        auto* embed = std::get_if<row_ops::Embed>(&row_op.kind);
        if (embed == nullptr) continue;
        const auto packed = std::ranges::find(program_.matrices, embed->op.table, &PackedMatrix::weight);
        if (packed != program_.matrices.end()) embed->tied = *packed;
      }
    }
  }

  const Plan& plan_;
  const Kernels& kernels_;
  size_t row_limit_;
  std::vector<Rows> rows_;
  std::vector<Result> results_;
  Program program_;
  size_t current_ = 0;
  std::map<size_t, std::vector<size_t>> free_buffers_;  // offsets, by stride
  std::map<RopeId, Buffer> angles_;
  std::vector<Input> inputs_;
  size_t stage_input_bytes_ = 0;
};

}  // namespace

Program compile(const Plan& plan, const Kernels& kernels, size_t row_limit) {
  ensure(std::holds_alternative<ops::Linear>(plan.ops.back().kind), "a product gives the logits");
  return Compiler(plan, kernels, row_limit).run();
}

}  // namespace samovar::cpu
