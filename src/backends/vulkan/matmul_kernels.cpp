#include "backends/vulkan/matmul_kernels.h"

#include <algorithm>
#include <bit>

namespace samovar::vulkan {
namespace {

constexpr uint kMaxGemvTokens = 4;
constexpr size_t kMaxGemvRowsWithoutCoopmat = 16;  // above this many tokens, a GEMM is used

// The dimensions of a workgroup of gemm_coopmat.comp.
struct Blocking {
  size_t rows;
  size_t tokens;
  size_t lanes;
  size_t units;  // staged in shared memory at a time
  size_t subgroup_tokens;
};

constexpr Blocking kBlockings[]{
    {128, 128, 256, 4, 32}, {128, 64, 256, 4, 32}, {64, 32, 128, 4, 16}, {32, 16, 64, 8, 16}};

size_t unit_count(const Matmul& matmul) { return divide_up(matmul.layout.columns, unit_columns(matmul.weight->type)); }

MatmulArguments arguments_for(const Matmul& matmul, const Target& target) {
  return {.epilogue = target.epilogue,
          .matrix = matmul.layout,
          .part_units = narrow(round_up(divide_up(unit_count(matmul), kSumParts), kSpanUnits)),
          .expert_count = matmul.routes ? matmul.routes->arguments.expert_count : 0,
          .rows_per_input = matmul.rows_per_input,
          .list_stride = matmul.routes ? matmul.routes->arguments.list_stride : 0};
}

// The specialization constants of shaders/matmul.glsl and shaders/blocks.glsl, followed by the shader's own.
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
      target.bindings({{matmul.inputs}, {matmul.pieces}, {routing}, {builder.lookup_tables(matmul.weight->type)}}),
      matmul.name);
}

// `variants` are the shaders for float weights, for quantized weights, and for quantized weights with packed dot
// products.
Shader variant_for(const Weight& weight, const DeviceInfo& device, const std::array<Shader, 3>& variants) {
  return variants[!is_quantized(weight.type) ? 0 : device.has_packed_dot ? 2 : 1];
}

// A software device takes seconds to compile an unrolled loop, and runs it no faster.
bool unrolls(const DeviceInfo& device) { return device.kind != DeviceInfo::Kind::software; }

bool multiplies_on_coopmat(const Weight& weight, const DeviceInfo& device) {
  return is_quantized(weight.type) && device.integer_coopmat;
}

// Whether the matrix is shaped like an MoE router's: few rows, each of them long. A GEMM would leave most of a GPU
// idle.
bool is_router(const Weight& weight) {
  return !is_quantized(weight.type) && weight.rows <= 512 && weight.columns >= 4 * weight.rows;
}

// Must agree with the shared arrays in gemm_coopmat.comp.
size_t shared_bytes_of(const Blocking& blocking, BlockType type, const CoopmatShape& coopmat) {
  const size_t terms = has_scale_for_each_half(type) ? 2 : 1;
  const size_t unit_words = terms == 2 && coopmat.k > 16 ? 12 : 8;
  const size_t factors = blocking.units * terms * (has_offsets(type) ? 2 : 1) * (blocking.rows + blocking.tokens + 4);
  const size_t codes = blocking.rows * (blocking.units * unit_words + 4) + blocking.tokens * (blocking.units * 8 + 4);
  return (codes + factors + blocking.tokens + coopmat.m + coopmat.n + kLevelPairs) * sizeof(uint);
}

// Empty if the blocking does not suit the device's shared memory and fragment shape.
std::optional<Pipeline> coopmat_gemm_pipeline(Blocking blocking, const Weight& weight, const DeviceInfo& device) {
  const CoopmatShape& coopmat = device.integer_coopmat.value();
  while (blocking.units > 1 && shared_bytes_of(blocking, weight.type, coopmat) > device.shared_bytes)
    blocking.units /= 2;
  const size_t subgroup_results = blocking.rows * blocking.tokens / (blocking.lanes / coopmat.subgroup_size);
  const size_t subgroup_tokens = std::min(blocking.subgroup_tokens, subgroup_results / coopmat.m);
  if (blocking.rows * blocking.units < blocking.lanes || subgroup_tokens < coopmat.n) return std::nullopt;
  const std::vector<uint> constants =
      matmul_constants(weight, blocking.lanes,
                       {blocking.rows, blocking.tokens, blocking.units, subgroup_results / subgroup_tokens / coopmat.m,
                        subgroup_tokens / coopmat.n, flag(unrolls(device))});
  return Pipeline{Shader::gemm_coopmat, with_coopmat(constants, coopmat)};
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
  if (multiplies_on_coopmat(weight, device)) {
    max_rows_ = kMaxGemvTokens;
  } else {
    max_rows_ = is_router(weight) ? SIZE_MAX : kMaxGemvRowsWithoutCoopmat;
  }

  const Shader shader = variant_for(weight, device, {Shader::gemv, Shader::gemv_quantized, Shader::gemv_packed_dot});
  for (size_t tokens = 1; tokens <= (routes_ ? 1 : kMaxGemvTokens); tokens *= 2) {
    const size_t lanes =
        std::clamp(std::bit_ceil(rows * matrices * parts), std::max<size_t>(rows * tokens, 32), kMaxLanes);
    const Pipeline pipeline{
        shader,
        matmul_constants(weight, lanes, {tokens, parts, matrices, flag(activated != nullptr), flag(unrolls(device))})};
    kernels_.push_back(
        add_matmul_kernel(builder, matmul, target, pipeline, routes_ ? routes_->choices : BufferId::nothing));
  }
}

bool Gemv::suits(const StepShape& step) const {
  return routes_ ? routes_->are_few(step) : step.counts[arguments_.epilogue.count_index] <= max_rows_;
}

Launch Gemv::launch(const StepShape& step) const {
  const size_t rows = step.counts[arguments_.epilogue.count_index] * arguments_.epilogue.repeat;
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
  if (multiplies_on_coopmat(weight, device)) {
    for (const Blocking& blocking : kBlockings) {
      if (const auto pipeline = coopmat_gemm_pipeline(blocking, weight, device))
        add(*pipeline, blocking.rows, blocking.tokens);
    }
  }
  if (!variants_.empty()) return;
  const Shader shader = variant_for(weight, device, {Shader::gemm, Shader::gemm_quantized, Shader::gemm_packed_dot});
  for (const size_t lane_tokens : {4, 2})
    add({shader, matmul_constants(weight, size_t{kGemmLanes} * kGemmLanes, {lane_tokens})}, kGemmRows,
        lane_tokens * kGemmLanes);
}

// Chooses the largest workgroup that the tokens fill, and that still gives enough workgroups to occupy a large GPU.
Launch Gemm::launch(const StepShape& step) const {
  const size_t experts = std::max(arguments_.expert_count, 1U);
  const size_t rows = step.counts[arguments_.epilogue.count_index];
  const size_t average_tokens = divide_up(rows * arguments_.epilogue.repeat, experts);
  const auto grid_of = [&](const Variant& variant, size_t tokens) {
    return Grid{divide_up(tokens, variant.tokens), divide_up(arguments_.matrix.rows, variant.rows), experts};
  };
  const auto chosen = std::find_if(variants_.begin(), variants_.end() - 1, [&](const Variant& variant) {
    return variant.tokens <= average_tokens && grid_of(variant, average_tokens).size() >= enough_workgroups_;
  });
  // Some experts get far more tokens than the average, so the grid covers four times that.
  return {chosen->kernel, arguments_, grid_of(*chosen, std::min(rows, 4 * average_tokens))};
}

}  // namespace samovar::vulkan
