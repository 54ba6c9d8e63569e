// Patches SPIR-V code to keep its fma() calls fused. The opcodes and word positions are from the SPIR-V specification.
#include <algorithm>

#include "backends/vulkan/interface.h"

namespace samovar::vulkan {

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

}  // namespace samovar::vulkan
