// Builds plans with the sizes of published models and without weights, to see which pipelines a device would get.
#pragma once

#include <deque>
#include <set>

#include "backends/gpu/program.h"
#include "backends/vulkan/driver.h"
#include "plan/plan_builder.h"

namespace samovar::test {

// An embedding, the blocks that the test adds, and tied logits. All matrices have one type, except an MoE router.
class WeightlessModel {
 public:
  WeightlessModel(BlockType type, size_t width, size_t vocabulary = 128256, std::optional<TileScales> scales = {})
      : type_(type),
        scales_(scales),
        table_(matrix(vocabulary, width).matrix),
        x_(ops_.embed({table_, ops::Embed::By::token})) {
    ops_.enter_layer(0);
  }

  WeightlessModel& pictures() {
    x_ = ops_.replace_with_media(x_);
    return *this;
  }

  WeightlessModel& mlp(size_t hidden_width) { return add(ops_.linear(normed(), gated_unit(hidden_width))); }

  WeightlessModel& moe(size_t expert_count, size_t top_k, size_t hidden_width) {
    ops::Moe op{.router = {.top_k = top_k, .renormalizes = true}};
    for (size_t i = 0; i < expert_count; ++i)
      op.experts.push_back({gated_unit(hidden_width), matrix(x_.width, hidden_width)});
    const Value x = normed();
    x_ = x_ + ops_.moe(x, ops_.linear(x, {{weight(expert_count, x.width, BlockType::f32)}}), std::move(op));
    return *this;
  }

  WeightlessModel& attention(size_t head_count, const KvCache& kv_cache) {
    const size_t size = kv_cache.keys.size;
    const ops::Rope rope{ops_.add(RopeTable{.frequencies = std::vector(32, 0.5)}), size};
    const Value x = normed();
    const Value queries = ops_.rope(linear(x, head_count * size), rope);
    const Value values = linear(x, kv_cache.head_count * kv_cache.values.size);
    const Value keys = ops_.rope(linear(x, kv_cache.head_count * size), rope);
    const KvCacheId id = ops_.write_kv(keys, kv_cache.is_latent ? keys : values, kv_cache);
    return add(ops_.attend(queries, {id, head_count, 1}));
  }

  WeightlessModel& recurrence(ops::Recur op) {
    const Value x = normed();
    const auto convolved = [&](size_t width) {
      return ops_.convolve(linear(x, width), {weight(width, 4, BlockType::f32)});
    };
    std::vector inputs{convolved(op.key_head_count * op.key_size), convolved(op.key_head_count * op.key_size),
                       convolved(op.head_count * op.value_size), linear(x, op.head_count)};
    if (op.rule == ops::Recur::Rule::delta) inputs.push_back(linear(x, op.head_count));
    op.step_bias = weight(op.head_count, 1, BlockType::f32);
    op.decay = weight(op.head_count, 1, BlockType::f32);
    return add(ops_.recur(inputs, op));
  }

  // Ends the model, and lowers it for steps of up to 2,048 tokens.
  std::set<gpu::Pipeline> pipelines_on(const DeviceInfo& device) {
    ops_.plan().layer_count = 1;
    ops_.enter_layer(std::nullopt);
    ops_.linear(normed(), {{table_}});
    const BackendLimits limits{
        .rows = 2048, .outputs = 64, .context = 32768, .pages = 512, .states = 1, .draft_rows = 8};
    const gpu::Program program = gpu::compile(ops_.plan(), limits, {vulkan_driver(), device});
    for (const auto& [op, why] : program.unsupported_ops) fail("Op {} is unsupported: {}.", op, why);
    std::set<gpu::Pipeline> pipelines;
    for (const gpu::Kernel& kernel : program.kernels) pipelines.insert(kernel.pipeline);
    return pipelines;
  }

 private:
  WeightId weight(size_t rows, size_t columns, BlockType type, std::optional<TileScales> scales = {}) {
    const Tensor& tensor = tensors_.emplace_back(Tensor{.type = type, .shape = {rows, columns}});
    return ops_.add(Weight{.tensor = &tensor, .rows = rows, .columns = columns, .type = type, .scales = scales});
  }

  Projection matrix(size_t rows, size_t columns) { return {weight(rows, columns, type_, scales_)}; }
  ops::Linear gated_unit(size_t rows) { return {matrix(rows, x_.width), Activation::silu, matrix(rows, x_.width)}; }
  Value linear(Value x, size_t rows) { return ops_.linear(x, {matrix(rows, x.width)}); }
  Value normed() { return ops_.norm(x_, {ops::Norm::Kind::rms, x_.width, 1e-5F, weight(x_.width, 1, BlockType::f32)}); }

  WeightlessModel& add(Value block) {
    x_ = x_ + ops_.end_block(block, matrix(x_.width, block.width));
    return *this;
  }

  BlockType type_;
  std::optional<TileScales> scales_;
  std::deque<Tensor> tensors_;
  PlanBuilder ops_;
  WeightId table_;
  Value x_;
};

}  // namespace samovar::test
