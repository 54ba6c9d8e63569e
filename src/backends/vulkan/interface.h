// The host's view of the shaders: their names, their SPIR-V code, and the structs of their arguments.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "plan/plan.h"
#include "plan/step_batch.h"

namespace samovar::vulkan {

using uint = uint32_t;
using uvec2 = uint64_t;  // a device address, which the shaders hold as two words

#include "backends/vulkan/shaders/interface.glsl"

static_assert(kPageSlots == kPageTokens && kMaxHeadSize == kMaxHeadDim);
static_assert(kCacheF8 == index_of(CacheType::f8_e4m3) && kCacheQ4 == index_of(CacheType::q4_0));
static_assert(kGeluTanh == index_of(Activation::gelu_tanh) && kClampedSwiglu == index_of(Activation::clamped_swiglu));

constexpr size_t kMaxBindings = 11;
constexpr size_t kMaxArgumentBytes = 128;
constexpr size_t kMaxLanes = 256;  // a device must support this many lanes in a workgroup, and this much shared memory
constexpr size_t kMaxSharedBytes = 32768;
constexpr size_t kMaxGridSize = 65535;  // workgroups along one axis

// cmake/vulkan.cmake compiles these.
enum class Shader {
  pointwise,
  norm,
  rope,
  copy,
  gemv,
  gemv_quantized,
  gemv_packed_dot,
  gemm,
  gemm_quantized,
  gemm_packed_dot,
  gemm_coopmat,
  moe_top_k,
  moe_group,
  moe_combine,
  kv_write,
  rotate_queries,
  flash_attention,
  flash_attention_coopmat,
  attention_merge,
  convolve,
  recur,
};

// Empty for the cooperative matrix shaders, if the build's glslc or Vulkan headers are too old for them.
std::span<const uint32_t> spirv_of(Shader shader);

std::string_view name_of(Shader shader);

// Marks every fma() in SPIR-V code as NoContraction. glslang's `precise` skips fma(), so a driver could otherwise split
// it in one pipeline and fuse it in another that must give the same bits.
std::vector<uint32_t> with_exact_fma(std::span<const uint32_t> code);

// Every size that is passed to a shader fits 32 bits, or else its op is marked as unsupported.
constexpr uint narrow(size_t size) { return static_cast<uint>(size); }
constexpr uint flag(bool holds) { return holds ? 1 : 0; }

// The distance between rows of activations on the device, in floats.
constexpr size_t row_stride(size_t width) { return round_up(width, kRowAlignment); }

}  // namespace samovar::vulkan
