// Matrices in a device's memory. They keep the file's bits, in an order that lets neighbouring lanes read neighbouring
// quads; shaders/interface.glsl describes it.
#pragma once

#include <span>
#include <vector>

#include "backends/vulkan/interface.h"

namespace samovar::vulkan {

constexpr size_t kQuadBytes = 16;

bool is_quantized(BlockType type);
bool has_shaders(BlockType type);

// kHalvesDiffer and kHasOffsets of shaders/blocks.glsl.
bool has_scale_for_each_half(BlockType type);
bool has_offsets(BlockType type);

// Of a quantized block, without a factor that would misalign the next.
size_t block_words(BlockType type);

MatrixLayout lay_out(const Weight& weight, bool has_bias, size_t piece_bytes);

inline size_t panel_bytes(const MatrixLayout& layout) { return size_t{layout.row_quads} * kPanelRows * kQuadBytes; }
size_t panels_in_piece(const MatrixLayout& layout, size_t piece);

// It holds buffers, so use one for each thread.
class PanelPacker {
 public:
  void pack(const Plan& plan, const Projection& projection, const MatrixLayout& layout, size_t panel,
            std::span<std::byte> out);

 private:
  void read_blocks(const Weight& weight, size_t row, const MatrixLayout& layout);

  WeightReader reader_;
  std::vector<std::byte> row_;
};

// What shaders/blocks.glsl looks a type's codes up in. Empty if they are plain integers.
std::vector<uint> tables_of(BlockType type);

}  // namespace samovar::vulkan
