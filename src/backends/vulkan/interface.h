// The shaders, as the host sees them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "plan/plan.h"
#include "plan/step_batch.h"

namespace samovar::vulkan {

using uint = uint32_t;
using uvec2 = uint64_t;  // an address

#include "backends/vulkan/shaders/interface.glsl"

static_assert(kSheetSlots == kPageTokens && kLongestHead == kLargestHead);
static_assert(kCacheF8 == index_of(CacheType::f8_e4m3) && kCacheQ4 == index_of(CacheType::q4_0));
static_assert(kGeluTanh == index_of(Activation::gelu_tanh) && kClampedSwiglu == index_of(Activation::clamped_swiglu));

constexpr size_t kMostBindings = 11;
constexpr size_t kMostArgumentBytes = 128;
constexpr size_t kMostLanes = 256;  // these two are what every device must have
constexpr size_t kMostSharedBytes = 32768;
constexpr size_t kLongestGrid = 65535;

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
  gemm_tiles,
  choose,
  list_routes,
  combine,
  remember,
  rotate,
  attend,
  attend_tiles,
  merge,
  convolve,
  recur,
};

// Empty for the shaders with tiles, if the build's glslc or Vulkan headers are too old for them.
std::span<const uint32_t> spirv_of(Shader shader);

std::string_view name_of(Shader shader);

// glslang's `precise` passes over fma(), which a driver could then split in one pipeline and fuse in its twin.
std::vector<uint32_t> with_exact_fma(std::span<const uint32_t> code);

// Sizes that a shader hears of fit 32 bits, or else their op has an obstacle.
constexpr uint narrow(size_t size) { return static_cast<uint>(size); }
constexpr uint flag(bool holds) { return holds ? 1 : 0; }

// Of rows of floats on the device.
constexpr size_t row_stride(size_t width) { return round_up(width, kRowAlignment); }

}  // namespace samovar::vulkan
