#include "models/blocks/recurrent.h"

#include <cmath>

namespace samovar {
namespace {

constexpr size_t kMaxConvKernelSize = 64;

// The recurrence's sizes; the caller adds its weights. GGUF states them under Mamba's keys for both kinds of layer.
ops::Recur read_recurrence(const ModelSettings& settings, ops::Recur::Rule rule) {
  ops::Recur op{.rule = rule,
                .head_count = settings.size("ssm.time_step_rank"),
                .key_head_count = settings.size("ssm.group_count"),
                .key_size = settings.size("ssm.state_size")};
  op.value_size = settings.size("ssm.inner_size") / op.head_count;
  if (op.value_size * op.head_count != settings.size("ssm.inner_size")) {
    settings.refuse("ssm.inner_size", "is not a whole number of heads");
  }
  if (op.head_count % op.key_head_count != 0) settings.refuse("ssm.group_count", "does not divide the number of heads");
  settings.accept("ssm.norm_epsilon", settings.positive("attention.layer_norm_rms_epsilon", 1e-6));
  if (op.key_size > kMaxHeadDim) settings.refuse("ssm.state_size", fmt::format("is over {}", kMaxHeadDim));
  return op;
}

// The short causal convolution (depthwise conv1d, then SiLU) that precedes the recurrence.
Value convolve(Scope layer, Value x, const Reordering& hugging_face_order = {}) {
  ModelBuilder& model = layer.model;
  const size_t kernel_size = model.settings().size("ssm.conv_kernel");
  if (kernel_size < 2 || kernel_size > kMaxConvKernelSize) {
    model.settings().refuse("ssm.conv_kernel", fmt::format("should be 2 to {}", kMaxConvKernelSize));
  }
  const Projection kernel = model.float_projection(layer, "ssm_conv1d", kernel_size,
                                                   {.count = x.width, .hugging_face_order = hugging_face_order});
  return model.ops().convolve(x, {kernel.matrix, kernel.bias});
}

Value columns_of(Value x, size_t first, size_t count) { return x.builder->slice(x, {first, count, x.width}); }

// Scales each head of `size` values to the L2 norm `length`, expressed as an RMSNorm.
Value l2_normalize(Value x, size_t size, double length) {
  const auto count = static_cast<double>(size);
  return rms_norm_without_gain(x, size, static_cast<float>(1e-6 / count), length / std::sqrt(count));
}

}  // namespace

Value gated_delta_net(Scope layer, Value x) {
  ModelBuilder& model = layer.model;
  ops::Recur op = read_recurrence(model.settings(), ops::Recur::Rule::delta);
  const size_t key_width = op.key_head_count * op.key_size;
  const size_t value_width = op.head_count * op.value_size;
  // transformers stores the value heads that share a key head next to each other. GGUF and the plan interleave them:
  // value head h uses key head h % key_head_count.
  const auto head_order = [&](size_t unit, size_t start = 0) {
    return Reordering{op.head_count / op.key_head_count, op.key_head_count, unit, start};
  };
  const auto project = [&](std::string_view name, size_t count, const Reordering& order) {
    return linear(layer, name, x, {.count = count, .hugging_face_order = order});
  };

  Value qkv = project("attn_qkv", 2 * key_width + value_width, head_order(op.value_size, 2 * key_width));
  const Value gates = project("attn_gate", value_width, head_order(op.value_size));
  const Value dt = project("ssm_alpha", op.head_count, head_order(1));
  const Value beta = project("ssm_beta", op.head_count, head_order(1));
  qkv = convolve(layer, qkv, head_order(op.value_size, 2 * key_width));
  const Value queries = l2_normalize(columns_of(qkv, 0, key_width), op.key_size, 1 / std::sqrt(op.key_size));
  const Value keys = l2_normalize(columns_of(qkv, key_width, key_width), op.key_size, 1);
  const Value values = columns_of(qkv, 2 * key_width, value_width);

  op.step_bias = model.vector(layer, "ssm_dt", "bias", {op.head_count}, head_order(1));
  op.decay = model.vector(layer, "ssm_a", "", {op.head_count}, head_order(1));
  Value result = model.ops().recur({queries, keys, values, dt, beta}, op);
  result = model.ops().gate(gates, Activation::silu, rms_norm(layer, "ssm_norm", result, op.value_size));
  return block_output(layer, "ssm_out", result,
                      {.count = x.width, .hugging_face_column_order = head_order(op.value_size)});
}

Value mamba2(Scope layer, Value x) {
  ModelBuilder& model = layer.model;
  ops::Recur op = read_recurrence(model.settings(), ops::Recur::Rule::mamba);
  const size_t key_width = op.key_head_count * op.key_size;
  const size_t value_width = op.head_count * op.value_size;
  const size_t conv_width = value_width + 2 * key_width;
  const auto project = [&](size_t first, size_t count) {
    return linear(layer, "ssm_in", x, {count, first, value_width + conv_width + op.head_count});
  };

  // ssm_in outputs [z, x, B, C, dt]. In attention's terms, z is the output gate, x the values, B the keys and C the
  // queries.
  const Value gates = project(0, value_width);
  Value xbc = project(value_width, conv_width);
  const Value dt = project(value_width + conv_width, op.head_count);
  xbc = convolve(layer, xbc);
  const Value values = columns_of(xbc, 0, value_width);
  const Value keys = columns_of(xbc, value_width, key_width);
  const Value queries = columns_of(xbc, value_width + key_width, key_width);

  op.step_bias = model.vector(layer, "ssm_dt", "bias", {op.head_count});
  op.decay = model.vector(layer, "ssm_a", "", {op.head_count, 1});
  op.skip = model.vector(layer, "ssm_d", "", {op.head_count, 1});
  const Value result = model.ops().gate(gates, Activation::silu, model.ops().recur({queries, keys, values, dt}, op));
  const size_t group_width = value_width / op.key_head_count;
  const WeightId gain = model.vector(layer, "ssm_norm", "weight", {op.key_head_count, group_width});
  return block_output(layer, "ssm_out",
                      model.ops().norm(result, {ops::Norm::Kind::rms, group_width, rms_epsilon(layer), gain}),
                      {x.width});
}

}  // namespace samovar
