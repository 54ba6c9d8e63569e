// Small plans with seeded random weights, for the self-check and for tests of back ends. Recorded hashes of results
// depend on these weights and ops.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "base/half.h"
#include "plan/plan_builder.h"

namespace samovar {

// Sets the scale factors of a quantization block to about `value`, and leaves its codes alone.
inline void set_factors(BlockType type, std::byte* block, float value) {
  const auto set = [&](std::initializer_list<size_t> places) {
    const uint16_t half = to_f16(value);
    for (const size_t place : places) std::memcpy(block + place, &half, sizeof half);
  };
  const int exponent = std::ilogb(value);
  switch (type) {
    case BlockType::q4_1:
    case BlockType::q5_1:
    case BlockType::q4_k:
    case BlockType::q5_k:
      return set({0, 2});
    case BlockType::q2_k:
      return set({80, 82});
    case BlockType::q3_k:
    case BlockType::q6_k:
    case BlockType::tq1_0:
    case BlockType::tq2_0:
      return set({format_of(type).bytes - 2});
    case BlockType::iq1_m:
      for (size_t i = 0; i < 4; ++i) {
        std::byte& holder = block[49 + 2 * i];
        holder = (holder & std::byte{15}) | static_cast<std::byte>(to_f16(value) >> 4 * i << 4);
      }
      return;
    case BlockType::mxfp4:
      *block = static_cast<std::byte>(128 + exponent);
      return;
    case BlockType::nvfp4:
      for (std::byte& scale : std::span(block, 4)) {
        scale = (scale & std::byte{7}) | static_cast<std::byte>(std::max(8 + exponent, 0) << 3);
      }
      return;
    default:
      return set({0});
  }
}

// `count` weights of magnitude about `size`. Quantized blocks get random bytes, so that every code and scale occurs.
inline std::vector<std::byte> random_blocks(BlockType type, size_t count, float size, std::mt19937& random) {
  const BlockFormat& format = format_of(type);
  std::vector<std::byte> bytes(format.row_bytes(count));
  std::vector<float> values(format.weights);
  for (size_t at = 0; at < bytes.size(); at += format.bytes) {
    if (type == BlockType::f8_e4m3) {
      const unsigned sign = random() % 2;
      bytes[at] = static_cast<std::byte>(sign << 7 | random() % (8 * (9 + std::ilogb(size))));
      continue;
    }
    if (format.weights == 1) {
      values[0] = std::normal_distribution<float>(0, size)(random);
      format.quantize(values.data(), &bytes[at]);
      continue;
    }
    for (size_t i = 0; i < format.bytes; ++i) bytes[at + i] = static_cast<std::byte>(random());
    set_factors(type, &bytes[at], 1);
    format.dequantize(&bytes[at], values.data());
    float squares = 1;
    for (const float value : values) squares += value * value / static_cast<float>(values.size());
    set_factors(type, &bytes[at], (random() % 2 == 0 ? size : -size) / std::sqrt(squares));
  }
  return bytes;
}

struct PlanShape {
  std::vector<BlockType> types{BlockType::f32};  // the matrices cycle through these types
  size_t layer_count = 2;
  size_t width = 64;
  size_t hidden_width = 96;
  size_t head_count = 4;
  KvCache kv_cache{.head_count = 2, .keys = {16, CacheType::f32}, .values = {16, CacheType::f32}};
  size_t expert_count = 0;               // if not 0, the MLP is MoE with three active experts
  std::optional<TileScales> scaling;     // for each matrix; RandomPlan fills in the tensor
  bool has_extras = false;               // attention sinks, sigmoid routing, and the rarer row ops in each layer
  std::optional<ops::Recur> recurrence;  // before each layer's attention; RandomPlan fills in the weights
  bool is_causal = true;
  // Media rows replace embeddings, and further columns of them are added after each layer. RoPE has three axes, queries
  // are clamped, and the attention of even layers sees whole spans.
  bool sees_pictures = false;
  // If not 0, a vision tower: it takes media rows of this width in place of tokens, and outputs its last norm. Its
  // layers write one KV cache in turn. Without layers it is a projector.
  size_t patch_width = 0;
};

// A decoder that can use every op, with a tied embedding. Its vocabulary size is odd, to leave a partial panel.
class RandomPlan {
 public:
  static constexpr size_t kVocabulary = 101;

  explicit RandomPlan(PlanShape shape) : shape_(std::move(shape)) {
    if (is_tower()) {
      norm(layers(linear(ops_.read_media(0, shape_.patch_width), shape_.width, true)), shape_.width, true);
      return;
    }
    const WeightId table = weight(kVocabulary, shape_.width, 1);
    Value x = ops_.embed({table, ops::Embed::By::token});
    if (shape_.sees_pictures) x = ops_.replace_with_media(x);
    ops_.linear(norm(layers(x), x.width, false), {.projection = {table}});
  }

  const Plan& plan() { return ops_.plan(); }

  // Makes a token's embedding NaN, in an f32 plan. Its own logit becomes NaN too.
  void poison(size_t token) { std::memset(&bytes_.front()[token * shape_.width * sizeof(float)], 0xFF, sizeof(float)); }

 private:
  bool is_tower() const { return shape_.patch_width > 0; }

  Value layers(Value x) {
    for (size_t layer = 0; layer < shape_.layer_count; ++layer) {
      const bool odd = layer % 2 == 1;
      ops_.enter_layer(layer);
      if (shape_.recurrence) x = x + end_block(recurrence(norm(x, x.width, odd)), odd);
      if (shape_.has_extras) x = x + extras(norm(x, x.width, odd));
      x = x + end_block(attention(norm(x, x.width, odd), odd), odd);
      x = x + (shape_.expert_count > 0 ? moe(norm(x, x.width, odd), odd) : mlp(x, odd));
      if (shape_.sees_pictures) x = x + ops_.read_media((layer + 1) * x.width, x.width);
    }
    ops_.plan().layer_count = shape_.layer_count;
    ops_.enter_layer(std::nullopt);
    return x;
  }

  const Tensor* tensor(BlockType type, size_t rows, size_t columns, float size) {
    bytes_.push_back(random_blocks(type, rows * columns, size, random_));
    tensors_.push_back({.type = type, .shape = {rows, columns}, .size = bytes_.back().size(), .data = bytes_.back()});
    return &tensors_.back();
  }

  WeightId weight(size_t rows, size_t columns, float size) {
    const BlockType type = columns == 1 ? BlockType::f32 : shape_.types[matrix_count_++ % shape_.types.size()];
    // A tower's file has F16 where the rows are no whole blocks.
    return weight(rows, columns, size, is_tower() && columns % format_of(type).weights != 0 ? BlockType::f16 : type);
  }

  WeightId weight(size_t rows, size_t columns, float size, BlockType type) {
    Weight made{.tensor = tensor(type, rows, columns, size), .rows = rows, .columns = columns, .type = type};
    if (columns > 1 && shape_.scaling) {
      TileScales& scales = made.scales.emplace(*shape_.scaling);
      scales.tensor =
          tensor(BlockType::f32, divide_up(rows, scales.tile_rows), divide_up(columns, scales.tile_columns), 1);
    }
    return ops_.add(made);
  }

  Value mlp(Value x, bool odd) {
    ops::Linear up{projection(x.width, shape_.hidden_width, odd), odd ? Activation::gelu_tanh : Activation::silu};
    if (!odd) up.multiplier = projection(x.width, shape_.hidden_width, true);
    return end_block(ops_.linear(norm(x, x.width, odd), up), odd);
  }

  Value moe(Value x, bool odd) {
    ops::Moe op{.router = {.top_k = 3, .renormalizes = odd}};
    if (shape_.has_extras) op.router = {3, odd, true, weight(shape_.expert_count, 1, 0.3F), 2.5F};
    for (size_t i = 0; i < shape_.expert_count; ++i) {
      op.experts.push_back({{projection(x.width, shape_.hidden_width, odd), Activation::silu,
                             projection(x.width, shape_.hidden_width, odd)},
                            projection(shape_.hidden_width, x.width, odd)});
    }
    return ops_.moe(x, linear(x, shape_.expert_count, false), std::move(op));
  }

  Projection projection(size_t columns, size_t rows, bool biased) {
    Projection result{weight(rows, columns, 1 / std::sqrt(static_cast<float>(columns)))};
    if (biased) result.bias = weight(rows, 1, 0.3F);
    return result;
  }

  Value linear(Value x, size_t rows, bool biased) { return ops_.linear(x, {projection(x.width, rows, biased)}); }

  Value end_block(Value x, bool biased) { return ops_.end_block(x, projection(x.width, shape_.width, biased)); }

  Value norm(Value x, size_t size, bool centred) {
    ops::Norm op{centred ? ops::Norm::Kind::layer : ops::Norm::Kind::rms, size, 1e-5F, weight(size, 1, 1)};
    if (centred) op.bias = weight(size, 1, 0.3F);
    return ops_.norm(x, op);
  }

  KvCacheId write_kv(Value keys, Value values) {
    if (!is_tower() || ops_.plan().kv_caches.empty()) return ops_.write_kv(keys, values, shape_.kv_cache);
    ops_.rewrite_kv(keys, values, KvCacheId{0});
    return KvCacheId{0};
  }

  Value attention(Value x, bool odd) {
    const KvCache& kv_cache = shape_.kv_cache;
    const size_t size = kv_cache.keys.size;
    RopeTable table{.magnitude = 1.1};
    for (size_t i = 0; i < size / 2 - 1; ++i) table.frequencies.push_back(std::pow(0.7, i));
    const bool has_pictures = shape_.sees_pictures || is_tower();
    for (size_t i = 0; has_pictures && i < table.frequencies.size(); ++i)
      table.axes.push_back(static_cast<Axis>(i % 3));
    const ops::Rope rope{ops_.add(table), size};
    Value queries = linear(x, shape_.head_count * size, false);
    if (has_pictures) queries = ops_.clamp(queries, {-1, 1.5F});
    const Value keys = linear(x, kv_cache.head_count * size, false);
    const Value values = linear(x, kv_cache.head_count * kv_cache.values.size, false);
    const Value rotated_queries = ops_.rope(norm(queries, size, false), rope);
    const Value rotated_keys = ops_.rope(keys, rope);
    const KvCacheId id = write_kv(rotated_keys, kv_cache.is_latent ? rotated_keys : values);
    ops::Attention op{id, shape_.head_count, 1 / std::sqrt(static_cast<float>(size))};
    op.is_causal = shape_.is_causal && !is_tower();
    op.sees_whole_span = shape_.sees_pictures && !odd;
    if (shape_.has_extras) op.sinks = weight(shape_.head_count, 1, 1);
    return ops_.attend(rotated_queries, op);
  }

  Value extras(Value x) {
    std::vector<Value> parts;
    for (const Activation activation : {Activation::gelu, Activation::relu_squared, Activation::sigmoid,
                                        Activation::soft_cap, Activation::clamped_swiglu}) {
      parts.push_back(ops_.linear(x, {projection(x.width, 22, true), activation, projection(x.width, 22, true), 0.8F}));
    }
    const Value joined = ops_.slice(ops_.join(parts, 2), {3, 48, 55});
    const Value plain = ops_.norm(joined, {.kind = ops::Norm::Kind::rms, .size = 24, .epsilon = 1e-5F});
    const Value gated = ops_.gate(linear(x, plain.width, false), Activation::silu, plain * 0.7);
    const Value projected = linear(gated, x.width, false);
    return ops_.gate(linear(x, 1, false), Activation::sigmoid, projected);
  }

  Value recurrence(Value x) {
    ops::Recur op = shape_.recurrence.value();
    const bool is_delta = op.rule == ops::Recur::Rule::delta;
    const auto convolved = [&](size_t width) {
      ops::Convolve convolve{weight(width, 4, 0.5F, BlockType::f32)};
      if (!is_delta) convolve.bias = weight(width, 1, 0.3F);
      return ops_.convolve(linear(x, width, false), convolve);
    };
    const auto unit_heads = [&] {
      const Value heads = convolved(op.key_head_count * op.key_size);
      return ops_.norm(heads, {.kind = ops::Norm::Kind::rms, .size = op.key_size, .epsilon = 1e-5F}) *
             (1 / std::sqrt(op.key_size));
    };
    std::vector inputs{unit_heads(), unit_heads(), convolved(op.head_count * op.value_size),
                       linear(x, op.head_count, false)};
    if (is_delta) inputs.push_back(linear(x, op.head_count, false));
    if (!is_delta) op.skip = weight(op.head_count, 1, 1);
    op.step_bias = weight(op.head_count, 1, 1);
    op.decay = ops_.add(Weight{.tensor = tensor(BlockType::f32, op.head_count, 1, 2),
                               .rows = op.head_count,
                               .change = ValueTransform::negated_exponential});
    return ops_.recur(inputs, op);
  }

  PlanShape shape_;
  std::mt19937 random_{1};
  size_t matrix_count_ = 0;
  std::deque<std::vector<std::byte>> bytes_;
  std::deque<Tensor> tensors_;
  PlanBuilder ops_;
};

inline std::vector<TokenId> random_tokens(size_t count, size_t vocabulary, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = id_at<TokenId>(random() % vocabulary);
  return tokens;
}

}  // namespace samovar
