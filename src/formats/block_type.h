// The GGUF tensor types (F16, Q8_0, Q4_K, IQ4_XS ...). Each stores a row as fixed-size blocks of consecutive weights;
// for a float type a block is one weight. block_codecs.h explains the layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace samovar {

// The values are GGUF's type ids.
enum class BlockType : uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  iq1_m = 29,
  bf16 = 30,
  tq1_0 = 34,
  tq2_0 = 35,
  mxfp4 = 39,
  nvfp4 = 40,
  q1_0 = 41,
  q2_0 = 42,
  f8_e4m3 = 43,
};

struct BlockFormat {
  BlockType type;
  std::string_view name;
  size_t weights;  // per block, or per super-block for K-quants and i-quants
  size_t bytes;    // per block
  void (*dequantize)(const std::byte* block, float* weights);
  void (*quantize)(const float* weights, std::byte* block);  // null for types that samovar only reads

  size_t row_bytes(size_t columns) const { return columns / weights * bytes; }
};

std::span<const BlockFormat> block_formats();
const BlockFormat& format_of(BlockType type);

// Whether the block's single F16 scale is its last field. Most types store it first.
constexpr bool has_scale_last(BlockType type) {
  return type == BlockType::q3_k || type == BlockType::q6_k || type == BlockType::tq1_0 || type == BlockType::tq2_0;
}

// Returns nullopt for a type that samovar cannot compute with.
std::optional<BlockType> block_type_with_id(uint32_t gguf_id);

// The name of any GGUF type, for messages.
std::string gguf_type_name(uint32_t gguf_id);

// Dequantization and quantization. The weights must be a whole number of blocks.
void dequantize_blocks(BlockType type, std::span<const std::byte> blocks, std::span<float> weights);
void quantize_blocks(BlockType type, std::span<const float> weights, std::span<std::byte> blocks);

}  // namespace samovar
