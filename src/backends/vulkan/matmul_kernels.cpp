#include "backends/vulkan/matmul_kernels.h"

#include <algorithm>
#include <bit>

namespace samovar::vulkan {
namespace {

constexpr uint kMostGemvTokens = 4;
constexpr size_t kMostRowsWithoutTiles = 16;  // for a GEMV

// A workgroup of gemm_tiles.comp.
struct Blocking {
  size_t rows;
  size_t tokens;
  size_t lanes;
  size_t units;       // that it stages at a time
  size_t own_tokens;  // of a subgroup
};

constexpr Blocking kBlockings[]{
    {128, 128, 256, 4, 32}, {128, 64, 256, 4, 32}, {64, 32, 128, 4, 16}, {32, 16, 64, 8, 16}};

size_t unit_count(const Matmul& matmul) { return divide_up(matmul.layout.columns, unit_columns(matmul.weight->type)); }

MatmulArguments arguments_for(const Matmul& matmul, const Target& target) {
  return {.outlet = target.outlet,
          .matrix = matmul.layout,
          .part_units = narrow(round_up(divide_up(unit_count(matmul), kSumParts), kSpanUnits)),
          .expert_count = matmul.routes ? matmul.routes->arguments.expert_count : 0,
          .rows_per_input = matmul.rows_per_input,
          .list_stride = matmul.routes ? matmul.routes->arguments.list_stride : 0};
}

// Those of shaders/matrix.glsl and shaders/blocks.glsl, and then the shader's own.
std::vector<uint> matmul_constants(const Weight& weight, size_t lanes, std::initializer_list<size_t> own) {
  std::vector<uint> constants{narrow(lanes),
                              narrow(index_of(weight.type)),
                              flag(weight.scale_count() > 0),
                              flag(weight.columns % (kSpanUnits * unit_columns(weight.type)) == 0),
                              narrow(block_words(weight.type)),
                              narrow(format_of(weight.type).weights / 32)};
  std::ranges::transform(own, std::back_inserter(constants), narrow);
  return constants;
}

KernelId add_matmul_kernel(Builder& builder, const Matmul& matmul, const Target& target, Pipeline pipeline,
                           BufferId routing) {
  return builder.kernel(
      pipeline.shader, std::move(pipeline.constants),
      target.bindings({{matmul.inputs}, {matmul.pieces}, {routing}, {builder.tables(matmul.weight->type)}}),
      matmul.name);
}

// Of the variants for float weights, for quantized ones, and for those with packed dot products.
Shader variant_for(const Weight& weight, const DeviceInfo& device, const std::array<Shader, 3>& variants) {
  return variants[!is_quantized(weight.type) ? 0 : device.has_packed_dot ? 2 : 1];
}

// A software device takes seconds to compile an unrolled loop, and runs it no faster.
bool unrolls(const DeviceInfo& device) { return device.kind != DeviceInfo::Kind::software; }

bool multiplies_on_tiles(const Weight& weight, const DeviceInfo& device) {
  return is_quantized(weight.type) && device.integer_tile;
}

// A GEMM of so few rows, each so long, would leave most of a GPU idle.
bool is_router(const Weight& weight) {
  return !is_quantized(weight.type) && weight.rows <= 512 && weight.columns >= 4 * weight.rows;
}

// As gemm_tiles.comp declares it.
size_t shared_bytes_of(const Blocking& blocking, BlockType type, const TileShape& tile) {
  const size_t terms = has_scale_for_each_half(type) ? 2 : 1;
  const size_t unit_words = terms == 2 && tile.k > 16 ? 12 : 8;
  const size_t factors = blocking.units * terms * (has_offsets(type) ? 2 : 1) * (blocking.rows + blocking.tokens + 4);
  const size_t codes = blocking.rows * (blocking.units * unit_words + 4) + blocking.tokens * (blocking.units * 8 + 4);
  return (codes + factors + blocking.tokens + tile.m + tile.n + kLevelPairs) * sizeof(uint);
}

// Nothing if the device cannot hold it.
std::optional<Pipeline> tile_pipeline(Blocking blocking, const Weight& weight, const DeviceInfo& device) {
  const TileShape& tile = device.integer_tile.value();
  while (blocking.units > 1 && shared_bytes_of(blocking, weight.type, tile) > device.shared_bytes) blocking.units /= 2;
  const size_t own_results = blocking.rows * blocking.tokens / (blocking.lanes / tile.subgroup_size);
  const size_t own_tokens = std::min(blocking.own_tokens, own_results / tile.m);
  if (blocking.rows * blocking.units < blocking.lanes || own_tokens < tile.n) return std::nullopt;
  const std::vector<uint> constants =
      matmul_constants(weight, blocking.lanes,
                       {blocking.rows, blocking.tokens, blocking.units, own_results / own_tokens / tile.m,
                        own_tokens / tile.n, flag(unrolls(device))});
  return Pipeline{Shader::gemm_tiles, with_tile(constants, tile)};
}

}  // namespace

size_t unit_columns(BlockType type) { return is_quantized(type) ? 32 : 8; }

Gemv::Gemv(Builder& builder, const Matmul& matmul, const Target& target, const ops::Linear* activated)
    : arguments_(arguments_for(matmul, target)), routes_(matmul.routes) {
  const Weight& weight = *matmul.weight;
  const DeviceInfo& device = builder.options.device;
  const size_t rows = activated != nullptr ? 32 : kPanelRows;
  const size_t matrices = activated != nullptr && activated->multiplier ? 2 : 1;
  const size_t parts = divide_up(unit_count(matmul), arguments_.part_units);
  if (activated != nullptr) {
    arguments_.activation = narrow(index_of(activated->activation));
    arguments_.limit = activated->limit;
  }
  workgroups_ = divide_up(weight.rows, rows);
  if (multiplies_on_tiles(weight, device)) {
    most_rows_ = kMostGemvTokens;
  } else {
    most_rows_ = is_router(weight) ? SIZE_MAX : kMostRowsWithoutTiles;
  }

  const Shader shader = variant_for(weight, device, {Shader::gemv, Shader::gemv_quantized, Shader::gemv_packed_dot});
  for (size_t tokens = 1; tokens <= (routes_ ? 1 : kMostGemvTokens); tokens *= 2) {
    const size_t lanes =
        std::clamp(std::bit_ceil(rows * matrices * parts), std::max<size_t>(rows * tokens, 32), kMostLanes);
    const Pipeline pipeline{
        shader,
        matmul_constants(weight, lanes, {tokens, parts, matrices, flag(activated != nullptr), flag(unrolls(device))})};
    kernels_.push_back(
        add_matmul_kernel(builder, matmul, target, pipeline, routes_ ? routes_->choices : BufferId::nothing));
  }
}

bool Gemv::suits(const StepShape& step) const {
  return routes_ ? routes_->are_few(step) : step.counts[arguments_.outlet.counted] <= most_rows_;
}

Launch Gemv::launch(const StepShape& step) const {
  const size_t rows = step.counts[arguments_.outlet.counted] * arguments_.outlet.repeat;
  const size_t variant = std::min<size_t>(std::bit_width(std::max<size_t>(rows, 1) - 1), kernels_.size() - 1);
  return {kernels_[variant], arguments_, {workgroups_, divide_up(rows, size_t{1} << variant)}};
}

Gemm::Gemm(Builder& builder, const Matmul& matmul, const Target& target, bool takes_multipliers)
    : arguments_(arguments_for(matmul, target)), enough_workgroups_(builder.options.enough_workgroups) {
  if (takes_multipliers) arguments_.first_matrix = std::max(arguments_.expert_count, 1U);
  const Weight& weight = *matmul.weight;
  const DeviceInfo& device = builder.options.device;
  const auto add = [&](const Pipeline& pipeline, size_t rows, size_t tokens) {
    const BufferId lists = matmul.routes ? matmul.routes->lists : BufferId::nothing;
    variants_.push_back({add_matmul_kernel(builder, matmul, target, pipeline, lists), rows, tokens});
  };
  if (multiplies_on_tiles(weight, device)) {
    for (const Blocking& blocking : kBlockings) {
      if (const auto pipeline = tile_pipeline(blocking, weight, device)) add(*pipeline, blocking.rows, blocking.tokens);
    }
  }
  if (!variants_.empty()) return;
  const Shader shader = variant_for(weight, device, {Shader::gemm, Shader::gemm_quantized, Shader::gemm_packed_dot});
  for (const size_t own_tokens : {4, 2})
    add({shader, matmul_constants(weight, size_t{kGemmLanes} * kGemmLanes, {own_tokens})}, kGemmRows,
        own_tokens * kGemmLanes);
}

// The largest workgroups that the tokens fill, and of which there are enough to fill a large GPU.
Launch Gemm::launch(const StepShape& step) const {
  const size_t experts = std::max(arguments_.expert_count, 1U);
  const size_t rows = step.counts[arguments_.outlet.counted];
  const size_t usual_tokens = divide_up(rows * arguments_.outlet.repeat, experts);
  const auto grid_of = [&](const Variant& variant, size_t tokens) {
    return Grid{divide_up(tokens, variant.tokens), divide_up(arguments_.matrix.rows, variant.rows), experts};
  };
  const auto chosen = std::find_if(variants_.begin(), variants_.end() - 1, [&](const Variant& variant) {
    return variant.tokens <= usual_tokens && grid_of(variant, usual_tokens).size() >= enough_workgroups_;
  });
  // Some experts are far more popular than others.
  return {chosen->kernel, arguments_, grid_of(*chosen, std::min(rows, 4 * usual_tokens))};
}

}  // namespace samovar::vulkan
