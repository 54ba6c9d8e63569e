// Repacks weight matrices for the device. They keep the file's bits, in an order that lets neighbouring lanes read
// neighbouring quads (16 bytes). MatrixLayout in shaders/interface.glsl describes that order.
#pragma once

#include <span>
#include <vector>

#include "backends/vulkan/interface.h"

namespace samovar::vulkan {

constexpr size_t kQuadBytes = 16;

bool is_quantized(BlockType type);
bool has_shaders(BlockType type);

// These two must agree with kHalvesDiffer and kHasOffsets in shaders/blocks.glsl.
bool has_scale_for_each_half(BlockType type);
bool has_offsets(BlockType type);

// The 32-bit words of a quantized block. A scale that is smaller than a word is stored apart, to keep blocks aligned.
size_t block_words(BlockType type);

MatrixLayout lay_out(const Weight& weight, bool has_bias, size_t piece_bytes);

inline size_t panel_bytes(const MatrixLayout& layout) { return size_t{layout.row_quads} * kPanelRows * kQuadBytes; }
size_t panels_in_piece(const MatrixLayout& layout, size_t piece);

// Writes one panel, 16 interleaved rows, at a time. A packer has scratch buffers, so each thread needs its own.
class PanelPacker {
 public:
  void pack(const Plan& plan, const Projection& projection, const MatrixLayout& layout, size_t panel,
            std::span<std::byte> out);

 private:
  void read_blocks(const Weight& weight, size_t row, const MatrixLayout& layout);

  WeightReader reader_;
  std::vector<std::byte> row_;
};

// The levels and the codebook in which shaders/blocks.glsl looks up a type's codes. Empty if they are plain integers.
std::vector<uint> lookup_tables_of(BlockType type);

}  // namespace samovar::vulkan
