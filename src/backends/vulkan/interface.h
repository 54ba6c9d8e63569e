// The host's view of the shaders: their SPIR-V code, and the structs that only they take.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/program.h"

namespace samovar::gpu::vulkan {

#include "backends/vulkan/shaders/interface.glsl"

static_assert(sizeof(MatmulArguments) <= kFirstPiecesOffset);

// A device must support this many storage buffers, and this much shared memory.
constexpr size_t kMaxBindings = 11;
constexpr size_t kMaxSharedBytes = 32768;

struct Shader {
  std::string_view name;
  std::span<const uint32_t> spirv;
};

// cmake/vulkan.cmake compiles them. Those for cooperative matrices are missing if glslc or the headers are too old.
std::span<const Shader> all_shaders();

// Empty if the build has no such shader.
std::span<const uint32_t> spirv_of(std::string_view name);
const std::string& shaders_hash();

// Marks every fma() in SPIR-V code as NoContraction. glslang's `precise` skips fma(), so a driver could otherwise split
// it in one pipeline and fuse it in another that must give the same bits.
std::vector<uint32_t> with_exact_fma(std::span<const uint32_t> code);

// Where a shader switches on a specialization constant, replaces the calls in the cases that cannot run with undefined
// values. Mesa inlines all calls before it drops such cases, and a matmul has one for each weight type. Without their
// calls it compiles several times as fast.
std::vector<uint32_t> without_dead_calls(std::span<const uint32_t> code, std::span<const uint> constants);

// Whether to choose what compiles quickly over what runs quickly. A software device takes seconds to compile an
// unrolled loop, and runs it no faster.
inline bool compiles_slowly(const DeviceInfo& device) { return device.kind == DeviceInfo::Kind::software; }

// Pads a shader's specialization constants up to kFirstCoopmatConstant, and appends the cooperative matrix's shape.
Pipeline coopmat_pipeline(std::string_view name, std::vector<uint> constants, const CoopmatShape& coopmat);

}  // namespace samovar::gpu::vulkan
