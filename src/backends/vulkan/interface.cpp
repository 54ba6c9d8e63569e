#include "backends/vulkan/interface.h"

#include <algorithm>

#include "base/sha256.h"

namespace samovar::gpu::vulkan {

std::span<const uint32_t> spirv_of(std::string_view name) {
  const std::span shaders = all_shaders();
  const auto found = std::ranges::find(shaders, name, &Shader::name);
  return found == shaders.end() ? std::span<const uint32_t>() : found->spirv;
}

const std::string& shaders_hash() {
  static const std::string kHash = [] {
    Hasher hasher = Hasher::sha256();
    for (const Shader& shader : all_shaders())
      hasher.add({reinterpret_cast<const char*>(shader.spirv.data()), shader.spirv.size_bytes()});
    return hasher.hex_digest();
  }();
  return kHash;
}

Pipeline coopmat_pipeline(std::string_view name, std::vector<uint> constants, const CoopmatShape& coopmat) {
  constants.resize(kFirstCoopmatConstant);
  for (const size_t size : {coopmat.subgroup_size, coopmat.m, coopmat.n, coopmat.k}) constants.push_back(narrow(size));
  return {name, std::move(constants), coopmat.subgroup_size};
}

// The opcodes and word positions are from the SPIR-V specification.
std::vector<uint32_t> with_exact_fma(std::span<const uint32_t> code) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kOpExtInst = 12;  // result type, result, instruction set, instruction; GLSL's is the only set
  constexpr uint32_t kOpDecorate = 71;
  constexpr uint32_t kFma = 50;
  constexpr uint32_t kNoContraction = 42;
  std::vector<uint32_t> marks;
  size_t first_mark = code.size();
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
    const uint32_t opcode = code[at] & 0xFFFF;
    if (opcode == kOpDecorate) first_mark = std::min(first_mark, at);
    if (opcode == kOpExtInst && code[at + 4] == kFma)
      marks.insert(marks.end(), {3 << 16 | kOpDecorate, code[at + 2], kNoContraction});
  }
  std::vector<uint32_t> marked(code.begin(), code.end());
  marked.insert(marked.begin() + static_cast<ptrdiff_t>(first_mark), marks.begin(), marks.end());
  return marked;
}

}  // namespace samovar::gpu::vulkan
