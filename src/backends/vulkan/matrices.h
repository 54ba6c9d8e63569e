// Repacks weight matrices for the device. They keep the file's bits, in an order that lets neighbouring lanes read
// neighbouring quads (16 bytes). MatrixLayout in shaders/interface.glsl describes that order.
#pragma once

#include "backends/vulkan/interface.h"

namespace samovar::gpu::vulkan {

constexpr size_t kQuadBytes = 16;

// Weights in a unit, as shaders/matmul.glsl defines it.
inline size_t unit_columns(BlockType type) { return is_quantized(type) ? 32 : 8; }

// These two must agree with kHalvesDiffer and kHasOffsets in shaders/blocks.glsl.
bool has_scale_for_each_half(BlockType type);
bool has_offsets(BlockType type);

// The 32-bit words of a quantized block. A scale that is smaller than a word is stored apart, to keep blocks aligned.
size_t block_words(BlockType type);

MatrixLayout matrix_layout(const Weight& weight, bool has_bias, const Packing& packing);

}  // namespace samovar::gpu::vulkan
