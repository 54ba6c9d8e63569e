// Chooses a matmul's shaders and their tiles: a GEMV for few tokens, as in decode, and a GEMM for many, as in prefill.
// All of them give the same bits.
#include <algorithm>
#include <bit>

#include "backends/vulkan/matrices.h"
#include "backends/vulkan/shader_kernels.h"

namespace samovar::gpu::vulkan {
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

size_t unit_count(const Matmul& matmul) { return divide_up(matmul.weight->columns, unit_columns(matmul.weight->type)); }

MatmulArguments arguments_for(const Matmul& matmul, const Target& target) {
  return {.epilogue = target.epilogue,
          .matrix = matrix_layout(*matmul.weight, matmul.has_bias, matmul.packing),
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
      std::move(pipeline),
      target.bindings({{matmul.inputs}, {matmul.pieces}, {routing}, {builder.lookup_tables(matmul.weight->type)}}),
      matmul.name);
}

// `variants` are the shaders for float weights, for quantized weights, and for quantized weights with packed dot
// products.
std::string_view variant_for(const Weight& weight, const DeviceInfo& device,
                             const std::array<std::string_view, 3>& variants) {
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
  return coopmat_pipeline("gemm_coopmat", constants, coopmat);
}

// The work of a matmul, given how many matrix rows and how many tokens each workgroup takes.
struct MatmulCost {
  size_t rows;
  size_t columns;
  size_t matrix_bytes;
  size_t input_bytes;  // this and the next are for each token
  size_t result_bytes;

  MatmulCost(const Matmul& matmul, const Target& target, size_t matrices = 1)
      : rows(matmul.weight->rows),
        columns(matrices * matmul.weight->columns),
        matrix_bytes(matrices * matmul.packing.bytes()),
        input_bytes(
            (is_quantized(matmul.weight->type) ? quantized_row_bytes : float_row_bytes)(matmul.weight->columns)),
        result_bytes(target.row_bytes()) {}

  Work of(size_t tokens, size_t token_tiles, size_t row_tiles) const {
    return {static_cast<double>(token_tiles * matrix_bytes + tokens * (row_tiles * input_bytes + result_bytes)),
            static_cast<double>(tokens * rows * columns)};
  }
};

struct GemmVariant {
  KernelId kernel;
  size_t rows;  // matrix rows of each workgroup
  size_t tokens;
};

// The largest workgroup comes first.
std::vector<GemmVariant> gemm_variants(Builder& builder, const Matmul& matmul, const Target& target) {
  const Weight& weight = *matmul.weight;
  const DeviceInfo& device = builder.options.device;
  std::vector<GemmVariant> variants;
  const auto add = [&](const Pipeline& pipeline, size_t rows, size_t tokens) {
    const BufferId lists = matmul.routes ? matmul.routes->lists : BufferId::nothing;
    variants.push_back({add_matmul_kernel(builder, matmul, target, pipeline, lists), rows, tokens});
  };
  if (multiplies_on_coopmat(weight, device)) {
    for (const Blocking& blocking : kBlockings) {
      if (const auto pipeline = coopmat_gemm_pipeline(blocking, weight, device))
        add(*pipeline, blocking.rows, blocking.tokens);
    }
  }
  if (!variants.empty()) return variants;
  const std::string_view shader = variant_for(weight, device, {"gemm", "gemm_quantized", "gemm_packed_dot"});
  for (const size_t lane_tokens : {4, 2})
    add({shader, matmul_constants(weight, size_t{kGemmLanes} * kGemmLanes, {lane_tokens})}, kGemmRows,
        lane_tokens * kGemmLanes);
  return variants;
}

size_t max_gemv_tokens(const Weight& weight, const DeviceInfo& device) {
  if (multiplies_on_coopmat(weight, device)) return kMaxGemvTokens;
  return is_router(weight) ? SIZE_MAX : kMaxGemvRowsWithoutCoopmat;
}

}  // namespace

Stage ShaderKernels::gemv(Builder& builder, const Matmul& matmul, const Target& target,
                          const ops::Linear* activated) const {
  const Weight& weight = *matmul.weight;
  const DeviceInfo& device = builder.options.device;
  const std::optional<Routes> routes = matmul.routes;
  MatmulArguments arguments = arguments_for(matmul, target);
  const size_t rows = activated != nullptr ? 32 : kPanelRows;
  const size_t matrices = activated != nullptr && activated->multiplier ? 2 : 1;
  const size_t parts = divide_up(unit_count(matmul), arguments.part_units);
  if (activated != nullptr) {
    arguments.activation = narrow(index_of(activated->activation));
    arguments.limit = activated->limit;
  }

  const std::string_view shader = variant_for(weight, device, {"gemv", "gemv_quantized", "gemv_packed_dot"});
  std::vector<KernelId> variants;  // for 1, 2 and 4 tokens at a time
  for (size_t tokens = 1; tokens <= (routes ? 1 : kMaxGemvTokens); tokens *= 2) {
    const size_t lanes =
        std::clamp(std::bit_ceil(rows * matrices * parts), std::max<size_t>(rows * tokens, 32), kMaxLanes);
    const Pipeline pipeline{
        shader,
        matmul_constants(weight, lanes, {tokens, parts, matrices, flag(activated != nullptr), flag(unrolls(device))})};
    variants.push_back(
        add_matmul_kernel(builder, matmul, target, pipeline, routes ? routes->choices : BufferId::nothing));
  }

  const MatmulCost cost(matmul, target, matrices);
  return [=, max_tokens = max_gemv_tokens(weight, device)](const StepShape& step) {
    const size_t step_tokens = step.counts[arguments.epilogue.count_index];
    if (routes ? !routes->are_few(step) : step_tokens > max_tokens) return Launches{};
    const size_t tokens = step_tokens * arguments.epilogue.repeat;
    const size_t variant = std::min<size_t>(std::bit_width(std::max<size_t>(tokens, 1) - 1), variants.size() - 1);
    const Grid grid{divide_up(cost.rows, rows), divide_up(tokens, size_t{1} << variant)};
    return Launches{{variants[variant], arguments, grid, cost.of(tokens, grid.y, grid.x)}};
  };
}

// Chooses the largest workgroup that the tokens fill, and that still gives enough workgroups to occupy a large GPU.
Stage ShaderKernels::gemm(Builder& builder, const Matmul& matmul, const Target& target, bool takes_multipliers) const {
  MatmulArguments arguments = arguments_for(matmul, target);
  const size_t experts = std::max(arguments.expert_count, 1U);
  if (takes_multipliers) arguments.first_matrix = narrow(experts);
  const MatmulCost cost(matmul, target);
  return [=, variants = gemm_variants(builder, matmul, target),
          enough = builder.options.enough_workgroups](const StepShape& step) {
    const size_t step_tokens = step.counts[arguments.epilogue.count_index];
    const size_t average_tokens = divide_up(step_tokens * arguments.epilogue.repeat, experts);
    const auto grid_of = [&](const GemmVariant& variant, size_t tokens) {
      return Grid{divide_up(tokens, variant.tokens), divide_up(cost.rows, variant.rows), experts};
    };
    const auto chosen = std::find_if(variants.begin(), variants.end() - 1, [&](const GemmVariant& variant) {
      return variant.tokens <= average_tokens && grid_of(variant, average_tokens).size() >= enough;
    });
    const Grid average = grid_of(*chosen, average_tokens);
    // Some experts get far more tokens than the average, so the grid covers four times that.
    return Launches{{chosen->kernel, arguments, grid_of(*chosen, std::min(step_tokens, 4 * average_tokens)),
                     cost.of(average_tokens * experts, average.x * experts, average.y)}};
  };
}

Stage ShaderKernels::embed(Builder& builder, const Matmul& table, const Target& target, const ops::Embed& op) const {
  constexpr size_t kLanes = 64;
  const Weight& weight = *table.weight;
  const Pipeline pipeline{is_quantized(weight.type) ? "embed_quantized" : "embed",
                          matmul_constants(weight, kLanes, {index_of(op.by), op.first_row.value_or(0)})};
  const KernelId kernel = add_matmul_kernel(builder, table, target, pipeline, BufferId::tokens);
  const size_t row_bytes = weight.row_bytes() + target.row_bytes();
  return [=, arguments = arguments_for(table, target),
          workgroups = divide_up(unit_count(table), kLanes)](const StepShape& step) {
    const size_t rows = step.counts[arguments.epilogue.count_index];
    return Launches{{kernel, arguments, {workgroups, rows}, moving(rows * row_bytes)}};
  };
}

}  // namespace samovar::gpu::vulkan
