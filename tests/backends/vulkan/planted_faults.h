// Changes a shader's SPIR-V code as a faulty driver might.
#pragma once

#include <cstdint>
#include <vector>

// Turns the shader's float additions into subtractions.
inline void plant_fault(uint64_t /*number*/, std::vector<uint32_t>& code) {
  constexpr uint32_t kAdd = 0x50081;
  constexpr uint32_t kSubtract = 0x50083;
  for (size_t at = 5; at < code.size(); at += code[at] >> 16) {
    if (code[at] == kAdd) code[at] = kSubtract;
  }
}
